"""A stand-in for GitHub on loopback: the part of its REST API that is used, and git over HTTP.

It follows the documentation of API version 2022-11-28: pages and their Link header, primary and
secondary rate limits, the size of a comment, and the redirect to an artifact's download.
"""

import base64
import itertools
import json
import os
import re
import subprocess
import threading
import time
from collections import Counter
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

REPOSITORY = "lab/model"
# The job's, a fork's job's, and a user's.
TOKEN, READ_ONLY_TOKEN, USER_TOKEN = "job-writes-1234", "job-reads-1234", "user-writes-1234"
BOT, USER = {"login": "github-actions[bot]", "type": "Bot"}, {"login": "owner", "type": "User"}
_HOURLY_LIMIT = 1000


class Refusal(Exception):
    def __init__(self, status, message, **headers):
        self.answer = status, {"message": message, "status": str(status)}, headers


class GitHub:
    """`folder` holds the bare repository lab/model.git. `wait` moves the stand-in's clock on."""

    def __init__(self, folder):
        self.folder, self.bare = folder, folder / f"{REPOSITORY}.git"
        self.pulls, self.comments, self.artifacts = {}, [], []
        # Each API request's method and path, and the headers that reached the artifacts' store.
        self.requests, self.download_headers = [], []
        self.remaining, self._reset = _HOURLY_LIMIT, time.time() + 3600
        # Methods whose next request takes effect, and is answered with 502 all the same.
        self.lost_answers = Counter()
        self._waited, self._blocked_until, self._retry_after = 0.0, 0.0, True
        self._ids = itertools.count(1)

    def __enter__(self):
        self._servers = [_serve(self._answer), _serve(self._download)]
        self.url, self._store_url = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)
        self.api_url, self.clone_url = f"{self.url}/api/v3", f"{self.url}/{REPOSITORY}.git"
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def now(self):
        return time.time() + self._waited

    def wait(self, seconds):
        self._waited += seconds

    def spend_rate_limit(self, seconds):
        self.remaining, self._reset = 0, int(self.now() + seconds)

    def trip_secondary_limit(self, seconds, retry_after=True):
        self._blocked_until, self._retry_after = self.now() + seconds, retry_after

    def open_pull(self, number, head, base, owner="lab", branch="topic"):
        self.pulls[number] = {
            "number": number,
            "state": "open",
            "head": _tip(head, branch, owner),
            "base": _tip(base, "main", "lab"),
        }
        return self.pulls[number]

    def add_comment(self, number, body, user):
        comment = {"id": next(self._ids), "body": body, "user": user, "issue": number}
        self.comments.append(comment)
        return comment

    def add_artifact(self, run, name, data, expired=False):
        artifact = {"id": next(self._ids), "name": name, "expired": expired}
        self.artifacts.append((run, artifact | {"size_in_bytes": len(data)}, data))

    def writes(self):
        return [method for method, _ in self.requests if method != "GET"]

    def _answer(self, method, target, headers, body):
        url = urlsplit(target)
        if not url.path.startswith("/api/v3/"):
            return self._git(method, url, headers, body)
        path = url.path.removeprefix("/api/v3")
        self.requests.append((method, path))
        try:
            token = self._admit(method, headers)
            status, value, extra = self._route(
                method, path, dict(parse_qsl(url.query)), body, token
            )
            if self.lost_answers[method]:
                self.lost_answers[method] -= 1
                raise Refusal(502, "Server Error")
        except Refusal as refusal:
            status, value, extra = refusal.answer
        usual = {
            "Content-Type": "application/json; charset=utf-8",
            "Date": formatdate(self.now(), usegmt=True),
            "x-ratelimit-limit": _HOURLY_LIMIT,
            "x-ratelimit-remaining": self.remaining,
            "x-ratelimit-reset": int(self._reset),
        }
        return status, json.dumps(value).encode(), usual | extra

    def _admit(self, method, headers):
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in (TOKEN, READ_ONLY_TOKEN, USER_TOKEN):
            raise Refusal(401, "Bad credentials")
        if headers.get("X-GitHub-Api-Version", "2022-11-28") != "2022-11-28":
            raise Refusal(400, "Unsupported version")
        if self.now() >= self._reset:
            self.remaining, self._reset = _HOURLY_LIMIT, self.now() + 3600
        if not self.remaining:
            raise Refusal(403, "API rate limit exceeded for installation.")
        self.remaining -= 1
        if (left := self._blocked_until - self.now()) > 0:
            extra = {"retry-after": int(left) + 1} if self._retry_after else {}
            raise Refusal(
                429 if extra else 403, "You have exceeded a secondary rate limit.", **extra
            )
        if method != "GET" and token == READ_ONLY_TOKEN:
            raise Refusal(403, "Resource not accessible by integration")
        return token

    def _route(self, method, path, query, body, token):
        if (method, path) == ("GET", "/user"):
            if token != USER_TOKEN:
                raise Refusal(403, "Resource not accessible by integration")
            return 200, USER, {}
        route = path.removeprefix(f"/repos/{REPOSITORY}")
        number = int(next(iter(re.findall(r"\d+", route)), 0))
        match method, re.sub(r"\d+", "N", route):
            case "GET", "/pulls":
                pulls = [p for p in self.pulls.values() if p["state"] == query.get("state", "open")]
                pulls = [p for p in pulls if query.get("head") in (None, p["head"]["label"])]
                return self._page(pulls, path, query)
            case "GET", "/pulls/N" if number in self.pulls:
                return 200, self.pulls[number], {}
            case "GET", "/issues/N/comments" if number in self.pulls:
                return self._page([c for c in self.comments if c["issue"] == number], path, query)
            case "POST", "/issues/N/comments" if number in self.pulls:
                author = USER if token == USER_TOKEN else BOT
                return 201, self.add_comment(number, _comment_body(body), author), {}
            case "PATCH", "/issues/comments/N":
                (comment,) = [c for c in self.comments if c["id"] == number]
                comment["body"] = _comment_body(body)
                return 200, comment, {}
            case "GET", "/actions/runs/N/artifacts":
                found = [a for run, a, _ in self.artifacts if run == number]
                found = [a for a in found if query.get("name") in (None, a["name"])]
                status, page, links = self._page(found, path, query)
                return status, {"total_count": len(found), "artifacts": page}, links
            case "GET", "/actions/artifacts/N/zip":
                if any(a["expired"] for _, a, _ in self.artifacts if a["id"] == number):
                    raise Refusal(410, "Artifact has expired")
                return 302, None, {"Location": f"{self._store_url}/{number}"}
        raise Refusal(404, "Not Found")

    def _page(self, items, path, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        last = -(-len(items) // size)
        pages = {"prev": page - 1, "first": 1} if page > 1 else {}
        pages |= {"next": page + 1, "last": last} if page < last else {}
        links = ", ".join(
            f'<{self.api_url}{path}?{urlencode(query | {"page": to})}>; rel="{name}"'
            for name, to in pages.items()
        )
        return 200, items[(page - 1) * size : page * size], {"Link": links} if links else {}

    def _download(self, method, target, headers, body):
        self.download_headers.append(headers)
        (data,) = [data for _, artifact, data in self.artifacts if target == f"/{artifact['id']}"]
        return 200, data, {"Content-Type": "application/zip"}

    def _git(self, method, url, headers, body):
        """The repository is private."""
        given = headers.get_all("Authorization", [])
        if len(given) > 1:
            return 400, b'Duplicate header: "Authorization"', {}
        token = base64.b64decode(given[0].split()[1]).decode().partition(":")[2] if given else ""
        if token not in (TOKEN, READ_ONLY_TOKEN):
            return 401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'}
        if token == READ_ONLY_TOKEN and "receive-pack" in url.geturl():
            return 403, b"Write access to repository not granted.", {}
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "REQUEST_METHOD": method,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "REMOTE_USER": "job",
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True
        )
        head, _, data = done.stdout.partition(b"\r\n\r\n")
        answer = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(answer.pop("Status", "200")[:3]), data, answer


def _tip(sha, branch, owner):
    repository = {"full_name": f"{owner}/model", "owner": {"login": owner}}
    return {"sha": sha, "ref": branch, "label": f"{owner}:{branch}", "repo": repository}


def _comment_body(body):
    text = json.loads(body)["body"]
    if len(text) > 65_536:
        raise Refusal(422, "Validation Failed: body is too long (maximum is 65536 characters)")
    return text


def _serve(answer):
    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, data, headers = answer(self.command, self.path, self.headers, body)
            self.send_response_only(status)
            for name, value in {**headers, "Content-Length": len(data)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PATCH = respond

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server
