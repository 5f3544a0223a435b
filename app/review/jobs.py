"""The jobs that this room and the pipelines under it take from the queue."""

from functools import partial

from app.pipelines.runner import Runner
from app.pipelines.runs import RunEnded, RunStep
from app.review import conclusion, questions, sitting
from app.review.preparation import RoundOverdue
from app.review.reviews import Reviews
from app.review.seats import TakeSeat
from app.review.steps import Steps
from app.store.queue import Worker


def register(worker: Worker, reviews: Reviews) -> None:
    runner = Runner(reviews.db, Steps(reviews).handlers())
    worker.handle(RunStep, runner.run_step, runner.give_up)
    worker.handle(TakeSeat, partial(sitting.take_seat, reviews), partial(sitting.give_up, reviews))
    worker.handle(RunEnded, partial(conclusion.run_ended, reviews), partial(conclusion.give_up, reviews))
    worker.handle(RoundOverdue, partial(conclusion.overdue, reviews))
    worker.handle(questions.Answer, partial(questions.answer, reviews), partial(questions.give_up, reviews))
