import asyncio
from contextlib import closing

import httpx
import pytest

from radiofix.db.connections import connect
from radiofix.serving.http.app import Api
from radiofix.serving.registries import FolderRegistry
from radiofix.serving.state import Worker
from radiofix.store.access.tokens import Role, create_token
from radiofix.store.sites import Site, create_site


class InProcess:
    """The API's routes on a real database and model, without a socket. tests/servers puts them behind BentoML."""

    def __init__(self, settings, models):
        self.settings, self.models = settings, models
        self.worker = Worker(settings, FolderRegistry(models))
        self.app = Api(None, lambda: self.worker)
        self.admin = self.token(Role.ADMIN)

    def token(self, role, site=None):
        with closing(connect(self.settings)) as database:
            return create_token(database, role, site)[0]

    def promote(self, folder, version, site="office"):
        self.worker.registry.keep(site, version, folder)  # all at once, since the workers poll
        self.worker.champions.refresh()

    def train(self, site):
        """What `radiofix train SITE --model wknn` does with uploads, less Prefect and the registry."""
        from radiofix.flows.datasets.manifests import current_dataset, load_splits
        from radiofix.flows.ingest.uploads import ingest_uploads
        from radiofix.models.methods import method_options
        from radiofix.models.training.fitting import fit_model

        assert not ingest_uploads(self.settings, site).notes
        splits = load_splits(self.settings, site, current_dataset(self.settings, site))
        folder, options = self.models.with_name("fitted"), method_options("wknn", {})
        self.promote(fit_model("wknn", options, splits.train, splits.validation, splits.bin_s, folder).folder, 1, site)

    async def send(self, path, json=None, *, site="office", token=None, method=None, headers=(), **options):
        """`path` is under the site unless it starts with a slash. With `token=""`, none is sent."""
        headers = ({} if token == "" else {"authorization": f"Bearer {token or self.admin}"}) | dict(headers)
        path = path if path.startswith("/") else f"/v1/sites/{site}/{path}"
        method = method or ("GET" if json is None and "content" not in options else "POST")
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self.app), base_url="http://test") as http:
            return await http.request(method, path, json=json, headers=headers, **options)

    def __call__(self, *args, **options):
        return asyncio.run(self.send(*args, **options))


@pytest.fixture
def start_api(settings, tmp_path):
    """Each call is another worker, on the same home unless it is given other settings."""
    started = []

    def start(settings=settings):
        started.append(InProcess(settings, tmp_path / "models"))
        return started[-1]

    yield start
    for api in started:
        api.worker.close()


@pytest.fixture
def new_api(settings, start_api):
    """The site `office` has nothing yet."""
    create_site(settings, Site(name="office"))
    return start_api()


@pytest.fixture
def api(settings, start_api, office_model):
    """The site `office` has a model, and `empty` has none."""
    for name in ("office", "empty"):
        create_site(settings, Site(name=name))
    api = start_api()
    api.promote(office_model(), 1)
    return api
