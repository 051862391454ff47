import pytest

from pacekeeper.redaction import Redactor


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
        "train --token $HF_TOKEN --use_auth_token true",
        "ssh://git@host/a.git /home/me/token false",
    ],
)
def test_what_only_resembles_a_secret_stays(text):
    environ = {"TOKENIZERS_PARALLELISM": "false", "HF_TOKEN_PATH": "/home/me/token", "MY_KEY": "1"}
    assert Redactor(environ)(text) == text


def test_known_secret_is_masked_wherever_it_turns_up():
    redactor = Redactor({"DB_PASSWORD": "hunter22"}, "train --token swordfish")
    assert redactor("no login for hunter22 or swordfish") == "no login for *** or ***"
