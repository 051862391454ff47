import base64
import json
import shlex
from urllib.parse import quote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pacekeeper.collectors.launch import shell
from pacekeeper.redaction import Redactor

BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("train --token abc --lr 1", "train --token *** --lr 1"),
        ("train --wandb_api_key='a b'", "train --wandb_api_key=***"),
        ("AWS_SECRET_ACCESS_KEY=abc train", "AWS_SECRET_ACCESS_KEY=*** train"),
        ("train logger.api_key=abc", "train logger.api_key=***"),
        ("{'password': 'abc'}", "{'password': ***}"),
        ("https://me:p@ss@host/a.git", "https://***@host/a.git"),
        ("https://host/a?sig=abc&b=1", "https://host/a?sig=***&b=1"),
        ("Authorization: Bearer abc", "Authorization: Bearer ***"),
        ("hf_token: abc", "hf_token: ***"),
        ("api_key = abc", "api_key = ***"),
        ("X-Api-Key: abc", "X-Api-Key: ***"),
        ("train --hfToken=abc --authtoken abc", "train --hfToken=*** --authtoken ***"),
        ("curl -s -u me:abc host", "curl -s -u me:*** host"),
        ("got hf_" + "a" * 34, "got ***"),
        (
            "train --secretKey abc --CLIENT_SECRET2=abc",
            "train --secretKey *** --CLIENT_SECRET2=***",
        ),
        ("train --api-keys abc def --lr 1", "train --api-keys *** *** --lr 1"),
        ('train --password "it\'s-abc" --lr 1', "train --password *** --lr 1"),
        ("train --password 'it'\"'\"'s-abc' --lr 1", "train --password *** --lr 1"),
        (
            "train --passphrase '$ecret' \\\n --pwd \\\n abc",
            "train --passphrase *** \\\n --pwd \\\n ***",
        ),
        ("aws configure set aws_session_token abc", "aws configure set aws_session_token ***"),
        ("Password:abc, 'password' => 'abc'", "Password:***, 'password' => ***"),
        ("password=it's-abc", "password=***"),
        ("['train', '--token', 'abc', '--lr', '1']", "['train', '--token', ***, '--lr', '1']"),
        ("AccountName=a;AccountKey=ab/c==;Suffix=b", "AccountName=a;AccountKey=***;Suffix=b"),
        ('{\\"apiKey\\": \\"abc\\"}', '{\\"apiKey\\": ***}'),
        ("Namespace(lr=1, api_keys=['abc', 'def'])", "Namespace(lr=1, api_keys=[***, ***])"),
        ("{'Authorization': 'Basic YWJj'}", "{'Authorization': 'Basic ***'}"),
        ("postgres://u:a/b@db/runs", "postgres://***@db/runs"),
        ("redis://:a@b#c@db", "redis://***@db"),
        ("to https://hooks.slack.com/services/T0/B0/abc ok", "to https://hooks.slack.com/*** ok"),
        ("https://discord.com/api/webhooks/1/abc", "https://discord.com/api/webhooks/***"),
        (f"{BEGIN}\nabc\ndef\n{END}\nok", f"{BEGIN}***\n\n\n{END}\nok"),
        (f"{BEGIN}\nabc", f"{BEGIN}***\n"),
        (f"{'Xy1/' * 16}\nabc=\n{END}", f"***\n***\n{END}"),
        ("got AIza" + "a" * 35, "got ***"),
        ("HF_TOKEN_READ=sesame12345 train", "HF_TOKEN_READ=*** train"),
        ("DB_PASSWORD_TEST=abc train", "DB_PASSWORD_TEST=*** train"),
        ("train --cometkey sesame12345 --lr 1", "train --cometkey *** --lr 1"),
        ("train --opts WANDB.API_KEY sesame12345", "train --opts WANDB.API_KEY ***"),
        ("  wandb_api_key ........ sesame12345", "  wandb_api_key ........ ***"),
        ("api_key:\n  sesame12345", "api_key:\n  ***"),
        ("wandb login --relogin --host h abc", "wandb login --relogin --host h ***"),
        ("WANDB LOGIN abc", "WANDB LOGIN ***"),
        ("wandb login\tabc", "wandb login\t***"),
        ("wandb login\n  abc", "wandb login\n  ***"),
    ],
)
def test_secret_is_masked(text, stored):
    assert Redactor({})(text) == stored


@pytest.mark.parametrize(
    "text",
    [
        "train --max-tokens 4096 --tokenizer gpt2 --pad-token x --text_key body",
        "train --d-key 64 --max-token 512",
        "Missing key: weight",
        "train --token-mixer conv3x3 --key_metric top1_accuracy --password-file secrets",
        "TOKEN_BUDGET=10000000000 train --token_file fineweb100B.bin --token_dir fineweb100B/a",
        "KeyError: 'resnet50v2x'",
        'login(\n  File "train.py", line 1',
        "train --keys a b --maxTokens 4096x --sortKey name --num_tokens 100000 --monkey see",
        "KeyError: 'weight' in ['token', 'label'], PWD=/work, tokens: 123456",
        "http://host:8080/a@b git+https://host/a/b@v1 " + "0a" * 32,
        "train --token $HF_TOKEN --use_auth_token true",
        "ssh://git@host/a.git /home/me/token false",
    ],
)
def test_what_only_resembles_a_secret_stays(text):
    environ = {"TOKENIZERS_PARALLELISM": "false", "HF_TOKEN_PATH": "/home/me/token", "MY_KEY": "1"}
    assert Redactor(environ)(text) == text


@given(st.lists(st.sampled_from([BEGIN, END, "\n", "token=(", ")", "'", "a\nb1234", "--pwd \\"])))
def test_masking_keeps_the_number_of_lines(pieces):
    text = "".join(pieces)
    assert Redactor({"PASSWORD": "a\nb1234"})(text).count("\n") == text.count("\n")


def test_exported_key_is_known_by_the_rule_for_commands():
    assert Redactor({"MYTOKEN": "sesame12345"})("using sesame12345") == "using ***"


def test_known_secret_is_masked_wherever_it_turns_up():
    redactor = Redactor({"DB_PASSWORD": "hunter22"}, "train --token swordfish")
    assert redactor("no login for hunter22 or swordfish") == "no login for *** or ***"


@pytest.mark.parametrize(
    ("environ", "command"),
    [
        ({"dbPassword": "sword/fish"}, ""),
        ({"DATABASE_URL": "postgres://me:sword%2Ffish@db"}, ""),
        ({"API_KEYS": "another1,sword/fish"}, ""),
        ({"MINE": "sword/fish"}, 'train --token "${MINE}"'),
        ({}, "export HUB_TOKEN='sword/fish'; train"),
    ],
)
def test_secret_is_known_however_the_launch_got_it(environ, command):
    assert Redactor(environ, command)("no login for sword/fish") == "no login for ***"


@given(st.text("ab'\"\\ $&;,=/@é", max_size=6), st.booleans())
@example("=;", False)
def test_no_part_of_an_options_value_survives_in_any_way_of_printing_it(middle, joined):
    secret = f"QQQ{middle}ZZZ"
    words = ["train", *([f"--password={secret}"] if joined else ["--password", secret])]
    command, encoded = shell.join(words), base64.b64encode(secret.encode()).decode()
    redact = Redactor({}, command)
    for text in (
        command,
        secret,
        repr(words),
        json.dumps(words),
        shlex.join(words),
        quote(secret, ""),
    ):
        assert "QQQ" not in redact(text) and "ZZZ" not in redact(text)
    assert redact(encoded).strip("=") == "***"
