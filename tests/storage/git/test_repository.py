import pytest

from pacekeeper.errors import PacekeeperError
from pacekeeper.storage.git.repository import GitError, Repository


def test_failed_git_status_is_an_error_and_not_a_clean_tree(project):
    project.commit({"train.py": "old"})
    project.write({"train.py": "new", ".git/index": "damaged" * 20})
    with pytest.raises(GitError, match=r"(?s)`git status` failed in .*index"):
        Repository(project.root).is_dirty()
    assert "git status" in project.run("compare", "main", "--", "true", status=2).stderr


@pytest.mark.parametrize("name", ["nothing", "main@{99}", "main@{upstream}", "", "--all"])
def test_name_that_means_no_commit_is_not_an_error(project, name):
    project.commit()
    assert Repository(project.root).find(name) == ""


def test_unknown_branch_gets_the_name_of_the_current_one(project):
    project.commit()
    with pytest.raises(PacekeeperError, match="You are on main"):
        Repository(project.root).resolve("master~5")


def test_lost_commit_is_told_from_a_repository_without_any(project):
    with pytest.raises(PacekeeperError, match="has no commits yet"):
        Repository(project.root).resolve("HEAD")
    sha = project.commit()
    (project.root / ".git" / "objects" / sha[:2] / sha[2:]).unlink()
    with pytest.raises(PacekeeperError, match=r"is damaged.*git fsck"):
        Repository(project.root).resolve("HEAD")
