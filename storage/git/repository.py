"""Read the user's git repository. Nothing here writes to it."""

import contextlib
import os
from collections.abc import Container, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pacekeeper.errors import PacekeeperError
from pacekeeper.history import Sighting, first_parent_line, main_branch_of
from pacekeeper.paths import repository_root
from pacekeeper.run import Commit, short_sha

# Git sets these for its hooks. Left alone, they would aim our checkouts at the user's index.
for _name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"):
    os.environ.pop(_name, None)

try:
    import git
except ImportError as error:
    raise PacekeeperError("git was not found. Install it, and put it on PATH.") from error

_SHALLOW_ADVICE = "Run `git fetch --unshallow`, or set `fetch-depth: 0` on the checkout step."


class GitError(PacekeeperError):
    """A git command failed. `complaint` is what git printed."""

    def __init__(self, message: str, complaint: str = "") -> None:
        super().__init__(message)
        self.complaint = complaint


def git_complaint(error: git.GitCommandError) -> str:
    return str(error.stderr).strip().removeprefix("stderr: ").strip("'\n")


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._git = git.Git(self.root)
        self._git.update_environment(GIT_OPTIONAL_LOCKS="0")
        try:
            self._git.rev_parse("--git-dir")
        except git.GitCommandError as error:
            raise PacekeeperError(f"git cannot read {root}: {git_complaint(error)}") from error

    @classmethod
    def around(cls, folder: Path) -> Self:
        root = repository_root(folder.resolve())
        if root is None:
            raise PacekeeperError(
                f"{folder} is not in a git repository. Run this in your project, "
                "or try `pacekeeper demo`."
            )
        return cls(root)

    @classmethod
    def if_around(cls, folder: Path) -> Self | None:
        """None outside a repository, and in one that git refuses to read."""
        with contextlib.suppress(PacekeeperError):
            return cls.around(folder)
        return None

    def ask(self, *arguments: str, statuses: Container[int] = (0, 1)) -> str:
        """Git's output. Status 1 is git's "no", and gives "". Any other failure raises GitError."""
        status, output, complaint = self._git.execute(
            ["git", *arguments], with_extended_output=True, with_exceptions=False
        )
        if status not in statuses:
            command = next(word for word in arguments if word[0] != "-" and "=" not in word)
            raise GitError(f"`git {command}` failed in {self.root}: {complaint}", complaint)
        return "" if status else str(output)

    def file_at(self, sha: str, file: str) -> str:
        """Empty where the commit has no such file."""
        with contextlib.suppress(GitError):
            return self.ask("cat-file", "blob", f"{sha}:{file}")
        return ""

    def find(self, revision: str) -> str:
        """The commit's whole hash, or "" where `revision` names none."""
        return self._verify(f"{revision}^{{commit}}")

    def _verify(self, name: str, *options: str) -> str:
        # Some names that mean nothing, such as main@{99}, are fatal errors to git.
        with contextlib.suppress(GitError):
            return self.ask("rev-parse", "-q", *options, "--verify", "--end-of-options", name)
        return ""

    def resolve(self, revision: str) -> str:
        if sha := self.find(revision):
            return sha
        if self.is_shallow():
            raise PacekeeperError(
                f"Commit {revision} is not in this clone, which is shallow. {_SHALLOW_ADVICE}"
            )
        if not self.find("HEAD"):
            if self._verify("HEAD"):
                raise PacekeeperError(
                    f"{self.root} is damaged: git cannot read the commit at HEAD. "
                    "`git fsck` lists what is missing, and a new clone has it."
                )
            raise PacekeeperError(f"{self.root} has no commits yet. Commit your script first.")
        count = self.ask("rev-list", "--count", "--first-parent", "HEAD")
        branch = self.branch_named("HEAD")
        raise PacekeeperError(
            f"{revision} is not a commit in {self.root}. Check the name, or run `git fetch`. "
            f"{f'You are on {branch}. ' if branch else ''}"
            f"HEAD's first-parent line goes back to HEAD~{int(count) - 1}"
            + (f", so its longest range is HEAD~{int(count) - 1}..HEAD." if int(count) > 1 else ".")
        )

    def commits(self, spec: str) -> list[Commit]:
        """One revision, or the first-parent line of A..B as git means it, newest first."""
        if "..." in spec:
            raise PacekeeperError(f"{spec} has three dots. Write a range as A..B.")
        base, dots, tip = spec.partition("..")
        if not dots:
            return self._log("-1", self.resolve(spec))
        commits = self._log(self.resolve(tip or "HEAD"), f"^{self.resolve(base or 'HEAD')}")
        if not commits:
            raise PacekeeperError(f"{spec} holds no commits. Put the older one first: OLD..NEW.")
        if self.is_shallow() and not self.find(f"{commits[-1].sha}^"):
            raise PacekeeperError(
                f"This clone is shallow, and lacks part of {spec}. {_SHALLOW_ADVICE}"
            )
        return commits

    def line(self, tip: str) -> list[str]:
        """The hashes on the first-parent line of `tip`, newest first."""
        return self.ask("rev-list", "--first-parent", tip, "--").split()

    def newest(self, tip: str, count: int) -> list[Commit]:
        """The first `count` commits of that line."""
        return self._log(f"--max-count={count}", tip)

    def path(self, ancestor: str, sha: str) -> list[Commit]:
        """From `ancestor` to `sha`, both included, by first parents wherever they lead there."""
        between = self._log("--ancestry-path", sha, f"^{ancestor}", first_parent=False)
        known = {commit.sha: commit for commit in (*between, *self._log("-1", ancestor))}
        path = [known[sha]]
        while path[-1].sha != ancestor:
            path.append(next(known[parent] for parent in path[-1].parents if parent in known))
        return path[::-1]

    def fork_point(self, one: str, other: str) -> str:
        if fork := self.ask("merge-base", one, other):
            return fork
        advice = _SHALLOW_ADVICE if self.is_shallow() else "Name two commits of one history."
        raise PacekeeperError(
            f"{short_sha(one)} and {short_sha(other)} have no ancestor in common here. {advice}"
        )

    def head(self) -> Commit | None:
        """None where nothing is committed yet."""
        sha = self.find("HEAD")
        return self._log("-1", sha)[0] if sha else None

    def commits_among(self, shas: Sequence[str]) -> list[Commit]:
        """Those with these whole hashes, in no order."""
        batches = (shas[start : start + 1000] for start in range(0, len(shas), 1000))
        return [commit for batch in batches for commit in self._log("--no-walk", *batch)]

    def _log(self, *revisions: str, first_parent: bool = True) -> list[Commit]:
        log = self.ask(
            *("log", *(["--first-parent"] if first_parent else [])),
            *("--no-show-signature", "--encoding=UTF-8", "-z"),
            *("--format=%H%n%P%n%ct%n%s", *revisions, "--"),
        )
        commits = []
        for record in filter(None, os.fsencode(log).decode(errors="replace").split("\0")):
            sha, parents, date, subject = record.split("\n", 3)
            when = datetime.fromtimestamp(int(date), UTC)
            commits.append(Commit(sha, tuple(parents.split()) or self._parents(sha), subject, when))
        return commits

    def _parents(self, sha: str) -> tuple[str, ...]:
        """From the commit itself, since git's log hides them at the edge of a shallow clone."""
        header = self.ask("cat-file", "commit", sha).partition("\n\n")[0].split("\n")
        return tuple(line.split()[1] for line in header if line.startswith("parent "))

    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def is_dirty(self) -> bool:
        return bool(self.ask("status", "--porcelain", "--untracked-files=no"))

    def is_tracked(self, path: Path) -> bool:
        return bool(self.ask("--literal-pathspecs", "ls-files", "--", str(path)))

    def contains(self, sha: str, ancestor: str) -> bool:
        return bool(sha) and self.ask("merge-base", sha, ancestor) == ancestor

    def same_files(self, one: str, other: str) -> bool:
        """Whether two commits have identical trees. False if this clone lacks either."""
        tree = self._verify(f"{one}^{{tree}}")
        return bool(tree) and tree == self._verify(f"{other}^{{tree}}")

    def tags(self) -> dict[str, str]:
        """Each tag's commit. An annotated tag's row names the commit last."""
        form = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
        rows = map(str.split, self.ask("for-each-ref", form, "refs/tags").splitlines())
        return {words[0]: words[-1] for words in rows}

    def tracked_files(self) -> list[str]:
        return self.ask("ls-files", "-z", "--recurse-submodules").split("\0")[:-1]

    def remote(self) -> str | None:
        return self.ask("config", "remote.origin.url") or None

    def branch_named(self, revision: str) -> str | None:
        """The branch that a revision such as `topic`, `origin/topic` or `HEAD~2` starts from."""
        start = revision.partition("~")[0].partition("^")[0] or "HEAD"
        name = self._verify(start, "--symbolic-full-name")
        if name.startswith("refs/remotes/origin/"):
            branch, sha = name.removeprefix("refs/remotes/origin/"), self.find(name)
            return branch if self.contains(self.tip(branch), sha) else f"origin/{branch}"
        return name.removeprefix("refs/heads/") if name.startswith("refs/heads/") else None

    def main_branch(self, configured: str | None) -> str:
        if configured and not self.tip(configured):
            raise PacekeeperError(
                f"`branch` in pacekeeper.toml is {configured}, which this clone does not have. "
                "Check the name, or fetch it."
            )
        default = self.ask("symbolic-ref", "-q", "refs/remotes/origin/HEAD")
        names = (configured, default.removeprefix("refs/remotes/origin/"), "main", "master")
        found = next((name for name in names if name and self.tip(name)), None)
        return found or self.branch_named("HEAD") or "HEAD"

    def tip(self, branch: str) -> str:
        """The local branch, or origin's where that is further ahead."""
        if branch == "HEAD" or branch.startswith("origin/"):
            return self.find(branch)
        local = self.find(f"refs/heads/{branch}")
        remote = self.find(f"refs/remotes/origin/{branch}")
        return remote if remote and (not local or self.contains(remote, local)) else local

    def sight(
        self, branch: str, is_main: bool, known: Sequence[Sighting], may_rewind: bool = False
    ) -> Sighting | None:
        """What is new on `branch` since the sightings `known`, if anything."""
        tip, line = self.tip(branch) or self.find(branch), first_parent_line(known, branch, {})
        vouched = {sha for sighting in known if sighting.complete for sha in sighting.commits}
        shallow = self.is_shallow()
        same = line[-1:] == [tip] and (shallow or tip in vouched)
        same = same and (not is_main or main_branch_of(known) == branch)
        # A clone that has not fetched lately, or an old CI job, must not turn the line back.
        behind = tip in line[:-1] and not may_rewind
        if not tip or same or behind:
            return None
        commits = self.line(tip)
        joins = next((index for index, sha in enumerate(commits) if sha in vouched), None)
        if joins is not None:
            del commits[joins + 1 :]
        elif shallow:
            commits += self._parents(commits[-1])[:1]
        complete = joins is not None or not shallow
        return Sighting(branch, datetime.now(UTC), tuple(commits), complete, is_main)
