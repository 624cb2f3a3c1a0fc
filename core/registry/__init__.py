"""Reading a site's model versions from MLflow, for the flows and the API alike."""

from radiofix.registry.versions import VersionReader
from radiofix.settings import Settings


def version_reader(settings: Settings) -> VersionReader:
    if settings.mlflow_url:
        from radiofix.registry.remote import RemoteReader

        return RemoteReader(settings)
    from radiofix.registry.own import OwnReader

    return OwnReader(settings)
