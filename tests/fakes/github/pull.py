"""A pull request: what people do to it, and what they see on it."""

import asyncio

from tests.fakes.github import shapes


class Pull:
    def __init__(self, repo, number, title, body, author, draft, labels, base, head_repo, branch):
        self.repo, self.github, self.id, self.number = repo, repo.github, repo.github.next_id(), number
        self.title, self.body, self.author, self.draft, self.labels = title, body, author, draft, labels
        self.base, self.branch, self.head_repo, self.fork = base, branch, head_repo, head_repo is not repo
        self.head = self.base_sha = self.diff = self.closed_at = self.merge_commit = None
        self.created_at = self.updated_at = self.github.timestamp()
        self.comments, self.review_comments, self.all_reviews = [], [], []
        self.resolved = set()  # the ids of comments whose threads are resolved

    @property
    def url(self):
        return f"{self.repo.url}/pulls/{self.number}"

    @property
    def issue_url(self):
        return f"{self.repo.url}/issues/{self.number}"

    @property
    def html_url(self):
        return f"{self.repo.html_url}/pull/{self.number}"

    @property
    def state(self):
        return "closed" if self.closed_at else "open"

    @property
    def head_owner(self):
        return self.author if self.fork else self.repo.owner

    @property
    def merge_message(self):
        return f"Merge pull request #{self.number} from {self.head_owner}/{self.branch}\n\n{self.title}"

    # What people see

    @property
    def checks(self):
        return self.repo.checks(self.head)

    @property
    def check(self):
        return next(reversed(self.checks), None)

    @property
    def conclusion(self):
        return (self.check or {}).get("conclusion")

    @property
    def reviews(self):
        """Without the empty review that GitHub wraps around each reply, which only the API shows."""
        wrappers = {reply["pull_request_review_id"] for reply in self.replies}
        return [review for review in self.all_reviews if review["id"] not in wrappers]

    @property
    def inline(self):
        return [comment for comment in self.review_comments if "in_reply_to_id" not in comment]

    @property
    def replies(self):
        return [comment for comment in self.review_comments if "in_reply_to_id" in comment]

    @property
    def page(self):
        """All the text that the App put in the conversation, on the diff and in the head's checks."""
        written = self.reviews + self.review_comments + self.comments
        texts = [item["body"] for item in written if item["user"]["login"] == self.github.bot]
        for run in self.checks:
            texts += [run["output"][key] for key in ("title", "summary", "text")]
            texts += [note[key] for note in run["annotations"] for key in ("title", "message", "raw_details")]
        return "\n\n".join(filter(None, texts))

    def reactions(self, comment):
        return [reaction["content"] for reaction in self.repo.reactions.get(comment["id"], [])]

    # What people do to the code

    async def push(self, files=None, head=None):
        """Add a commit, or force the branch to the existing commit `head`."""
        return await self._synchronize(lambda: head or self.repo.commit(self.head, files))

    async def amend(self, files=None):
        def rewrite():
            history, changed = self.repo.history, self.repo.commit(self.head, files) if files else self.head
            parents = history.describe(self.head)["parents"]
            return history.commit_tree(history.describe(changed)["tree"], parents, f"Amend {self.head}")

        return await self._synchronize(rewrite)

    async def rebase(self):
        """The same change, as one commit on the tip of the base branch."""
        tip = self.repo.branches[self.base]
        return await self._synchronize(
            lambda: self.repo.history.merge(tip, self.head, f"Redo {self.head}", squash=True)
        )

    async def merge_base_branch(self):
        tip = self.repo.branches[self.base]
        return await self._synchronize(lambda: self.repo.history.merge(self.head, tip, f"Merge branch '{self.base}'"))

    async def retarget(self, branch):
        if branch not in self.repo.branches:
            self.repo.set_branch(branch, self.repo.main)
        changes = {"base": {"ref": {"from": self.base}, "sha": {"from": self.base_sha}}}
        self.base = branch
        self.move(self.head)
        await self.emit("edited", self.author, changes=changes)

    async def delete_fork(self):
        """No webhook tells of this."""
        assert self.fork, "this pull request does not come from a fork"
        self.head_repo = None

    def move(self, head):
        """`base_sha` is set here alone, so it falls behind the base branch as GitHub's does."""
        base_sha = self.repo.branches[self.base]
        diff = self.repo.history.compare(base_sha, head)
        self.repo.history.set_ref(f"refs/pull/{self.number}/head", head)
        if not self.fork:
            self.repo.set_branch(self.branch, head)
        self.head, self.base_sha, self.diff = head, base_sha, diff
        self.repo.queue.pop(self, None)
        for comment in self.review_comments:
            self.follow(comment)

    def follow(self, comment):
        """Keep a comment on the nearest line of the diff with the same text. With none, it is outdated."""
        file, text = self.diff.files.get(comment["path"]), comment["diff_hunk"].rpartition("\n")[2][1:]
        lines = file.lines.items() if file else ()
        same = [number for (side, number), (_, found) in lines if side == comment["side"] and found == text]
        line = min(same, key=lambda number: abs(number - comment["original_line"]), default=None)
        start = comment["original_start_line"]
        comment.update(line=line, start_line=line and start and start + line - comment["original_line"])
        comment.update({"commit_id": self.head} if line else {"position": None})

    async def _synchronize(self, make_head):
        before, head = self.head, await asyncio.to_thread(make_head)
        await asyncio.to_thread(self.repo.history.compare, self.repo.branches[self.base], head)
        self.move(head)
        await self.emit("synchronize", self.author, before=before, after=head)
        return head

    # What people do to its state

    async def ready(self):
        self.draft = False
        await self.emit("ready_for_review", self.author)

    async def convert_to_draft(self):
        self.draft = True
        await self.emit("converted_to_draft", self.author)

    async def edit(self, **texts):
        """Change `title` or `body`."""
        changes = {name: {"from": getattr(self, name) or ""} for name in texts}
        vars(self).update(texts)
        await self.emit("edited", self.author, changes=changes)

    async def label(self, name):
        self.labels.append(name)
        await self.emit("labeled", "maintainer", label=shapes.label(self.repo, name))

    async def unlabel(self, name):
        self.labels.remove(name)
        await self.emit("unlabeled", "maintainer", label=shapes.label(self.repo, name))

    async def close(self):
        self.closed_at = self.github.timestamp()
        self.repo.queue.pop(self, None)
        await self.emit("closed", "maintainer")

    async def merge(self):
        if group := self.repo.queue.get(self):
            self.merge_commit = group["head_sha"]
        else:
            self.merge_commit = self.repo.history.merge(self.repo.branches[self.base], self.head, self.merge_message)
        before = self.repo.branches[self.base]
        self.repo.set_branch(self.base, self.merge_commit)
        self.repo.announce_push(self.base, before)
        await self.close()

    async def reopen(self):
        self.closed_at = None
        await self.emit("reopened", "maintainer")

    async def emit(self, action, sender, **fields):
        self.updated_at = self.github.timestamp()
        await self.repo.emit(
            "pull_request", action, sender, number=self.number, pull_request=shapes.pull_request(self), **fields
        )

    # What people say

    async def comment(self, login, text):
        self.comments.append(comment := shapes.issue_comment(self, login, text))
        await self.announce(comment, "created")
        return comment

    async def reply(self, login, review_comment, text):
        first = review_comment.get("in_reply_to_id", review_comment["id"])
        starter = next(comment for comment in self.inline if comment["id"] == first)
        self.all_reviews.append(wrapper := shapes.review(self, login, "", starter["commit_id"], "COMMENTED"))
        reply = shapes.review_comment(self, login, text, wrapper, starter) | {"in_reply_to_id": first}
        self.review_comments.append(reply)
        await self.announce(reply, "created")
        return reply

    async def edit_comment(self, comment, text):
        changes = {"body": {"from": comment["body"]}}
        comment.update(body=text, updated_at=self.github.timestamp())
        await self.announce(comment, "edited", changes=changes)

    async def react(self, login, comment, content):
        """No webhook tells of this. Reacting twice gives the first reaction again."""
        reactions = self.repo.reactions.setdefault(comment["id"], [])
        for reaction in reactions:
            if (reaction["user"]["login"], reaction["content"]) == (login, content):
                return reaction
        made = {"user": shapes.user(self.github, login), "content": content, "created_at": self.github.timestamp()}
        reactions.append(shapes.ids("RE", self.github.next_id()) | made)
        comment["reactions"] = shapes.tally(comment["url"], reactions)
        return reactions[-1]

    async def announce(self, comment, action, **fields):
        self.updated_at, login = self.github.timestamp(), comment["user"]["login"]
        if login == self.github.bot and not self.github.echo:
            return
        if "path" in comment:
            event, about = "pull_request_review_comment", {"pull_request": shapes.pull_in_list(self)}
        else:
            event, about = "issue_comment", {"issue": shapes.issue(self)}
        await self.repo.emit(event, action, login, comment=comment, **about, **fields)

    # What people do on the Checks tab

    async def rerun(self, login="maintainer"):
        await self.repo.ask_of_check(self.head, "rerequested", login)

    async def press(self, identifier, login="maintainer"):
        shown = [action["identifier"] for action in self.check["actions"] if self.check["status"] == "completed"]
        assert identifier in shown, f"the check shows the buttons {shown}"
        await self.repo.ask_of_check(self.head, "requested_action", login, requested_action={"identifier": identifier})

    async def rerun_suite(self, login="maintainer"):
        await self.repo.rerun_suite(self.head, login)
