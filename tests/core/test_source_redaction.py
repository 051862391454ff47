import pytest

from pacekeeper.redaction import Redactor, redact_source


@pytest.mark.parametrize(
    ("file", "line", "shown"),
    [
        ("a.py", "sorted(users, key=lambda user: user['seen'])", None),
        ("a.py", "token = ids[0]", None),
        ("a.py", 'login(token="hunter2!", key=len)', "login(token=***, key=len)"),
        ("a.py", "password = 'hunter2!'", "password = ***"),
        ("a.py", 'post("https://me:hunter2@host")', 'post("https://***@host")'),
        ("a.py", "step()  # api_key=hunter2!", "step()  # api_key=***"),
        ("a.py", 'get(url, auth=("bob", "hunter2!"))', "get(url, auth=(***, ***))"),
        ("a.py", 'HTTPBasicAuth(user, "hunter2!")', "HTTPBasicAuth(user, ***)"),
        ("a.py", 'os.environ["API_KEY"] = "hunter2!"', 'os.environ["API_KEY"] = ***'),
        ("a.py", 'os.getenv("HF_TOKEN", "hunter2!")', 'os.getenv("HF_TOKEN", ***)'),
        (
            "a.py",
            'add("--token", type=str, default="hunter2!")',
            'add("--token", type=str, default=***)',
        ),
        ("a.py", 'password: str = "hunter2!"', "password: str = ***"),
        ("a.py", 'token = batch["ids"]', None),
        ("a.py", 'login(token=os.environ["HF_TOKEN"])', None),
        ("a.py", "key = (", None),
        ("a.py", 'api_key = (\n    "hunter2!"\n)', "api_key = (\n    ***\n)"),
        (
            "a.py",
            'a = """\npassword = hunter2!\n"""\nkey=len',
            'a = """\npassword = ***\n"""\nkey=len',
        ),
        ("a.py", "# it's\ntoken = ids[0]", None),
        ("a.yaml", "token: hunter2!", "token: ***"),
    ],
)
def test_secrets_go_and_code_stays(file, line, shown):
    assert redact_source(file, line, Redactor({})) == (shown or line)
