"""The CICY job: encode the list once, then train and score each model on each point and split."""

from collections.abc import Sequence
from functools import partial

from calibray.cicy.task import CicyTask
from calibray.cluster.pool import ActorPool
from calibray.cluster.resources import provide
from calibray.runs.progress import Advance
from calibray.runs.stages import Run
from calibray.storage.locations import Location
from calibray.studies.hodge.catalogue import Catalogue, catalogue_of, check_paths
from calibray.studies.hodge.lessons import Learnt, Lesson
from calibray.studies.hodge.report import hodge_report, summary_table
from calibray.studies.hodge.results import Result, headline
from calibray.studies.hodge.settings import HodgeJob, Point
from calibray.studies.hodge.splits import Folds
from calibray.studies.predictors import TrainNetwork, on_ray_train, train_here
from calibray.studies.saved_models import PredictorRecord, write_model
from calibray.studies.seats import seats
from calibray.studies.study import Findings
from calibray.training.settings import TrainingSettings

# These are predicted sooner than an actor could start.
FEW_TEST_ROWS = 1000


class HodgeStudy:
    def __init__(self, job: HodgeJob) -> None:
        self.job, self.problem = job, CicyTask(dimension=job.dimension, models=job.models)
        check_paths(job.data.path)

    def run(self, run: Run) -> Findings:
        job, names = self.job, self.problem.model_names
        for name in names:
            provide(self._training(name))
        catalogue = self.catalogue(run)
        lessons = {name: self.lessons(catalogue, name) for name in names}
        results = []
        for name in names:
            learnt = iter(self._train(run, lessons[name]))
            for point in job.points:
                splits = [next(learnt) for _ in range(job.splits)]
                results.append(Result(name, point, splits, catalogue.counts.labelled))
            self._save_models(run, lessons[name], headline(results, name).point)
        models = {
            name: headline(results, name).metrics()
            | {"points": {each.point.name: each.metrics() for each in results if each.model == name}}
            for name in names
        }
        data = catalogue.counts.model_dump() | {"fingerprint": catalogue.fingerprint}
        return Findings(
            {"dimension": job.dimension, "models": models, "data": data},
            summary_table(job, results),
            hodge_report(job, results, catalogue.counts),
        )

    def catalogue(self, run: Run) -> Catalogue:
        return catalogue_of(run, self.problem, self.job.data.path)

    def lessons(self, catalogue: Catalogue, model: str) -> list[Lesson]:
        job, folds, lessons = self.job, Folds(self.job, catalogue.labels), []
        for point in job.points:
            for split in range(job.splits):
                rows = folds.division(point, split).among(catalogue.positions)
                lessons.append(Lesson(self.problem, model, point, split, job.seed, catalogue.encoded, rows))
        return lessons

    def train_alone(self, run: Run, lesson: Lesson, train: TrainNetwork | None = None) -> Learnt:
        """One training with the cluster to itself, by default on Ray Train."""

        def work(folder: Location, advance: Advance) -> Learnt:
            train_network = train or partial(on_ray_train, advance)
            if len(lesson.division.test) <= FEW_TEST_ROWS:
                return lesson.run(train_network, "cpu", map, folder)
            # One process for each GPU is enough to predict.
            room = seats(self._training(lesson.model), most_per_gpu=1)
            with ActorPool(room.count, gpus=room.gpu_share) as pool:
                return lesson.run(train_network, room.device, partial(pool.map, progress=advance), folder)

        return run.stage(lesson.stage, Learnt, work)

    def _training(self, model: str) -> TrainingSettings:
        return getattr(self.job.models, model).training

    def _train(self, run: Run, lessons: Sequence[Lesson]) -> list[Learnt]:
        """Several trainings go side by side on actors, unless each asks for several workers."""
        model = lessons[0].model
        settings = self._training(model)
        if len(lessons) == 1 or (settings.workers or 1) > 1:
            return [self.train_alone(run, lesson) for lesson in lessons]
        room = seats(settings, len(lessons))
        train = partial(train_here, room.device)
        works = {each.stage: partial(each.run, train, room.device, map) for each in lessons}
        with ActorPool(room.count, gpus=room.gpu_share) as pool:
            return run.stages(f"train-{model}", Learnt, works, pool.map)

    def _save_models(self, run: Run, lessons: Sequence[Lesson], main: Point) -> None:
        name = lessons[0].model
        learner, record = self.problem.model(name).learner, PredictorRecord.of("cicy", self.problem, name, [])
        for lesson in lessons:
            is_main = (lesson.point, lesson.split) == (main, 0)
            folder = run.folder / "models" / (name if is_main else lesson.stage.removeprefix("train-"))
            write_model(folder, None, record, learner.read(run.stage_folder(lesson.stage) / "predictor"))
