import mlflow.pyfunc
import numpy as np
import pandas as pd

from radiofix.flows.pyfunc import save_pyfunc
from radiofix.models.inference.locator import Locator


def test_the_packaged_model_takes_ages_and_steps_where_rows_have_them(office, office_model, tmp_path):
    save_pyfunc(office_model(), tmp_path / "model")
    model, walk = mlflow.pyfunc.load_model(str(tmp_path / "model")), office.gate.take(np.arange(30))
    scans = pd.DataFrame({"rssi": walk.heard(), "time": walk.time_s})
    plain_m = model.predict(scans)[["x", "y"]].to_numpy()
    assert np.allclose(plain_m, Locator(office_model()).follow(walk).xyz_m[:, :2], atol=1e-3)

    stepped_m = model.predict(scans.assign(moved_m=[None, *np.diff(walk.xyz_m[:, :2], axis=0).tolist()]))[["x", "y"]]
    assert np.abs(stepped_m - walk.xyz_m[:, :2]).mean(axis=None) < np.abs(plain_m - walk.xyz_m[:, :2]).mean()

    unheard = [next(iter(set(walk.anchors) - set(scan)), "none") for scan in walk.heard()]
    stale = scans.assign(rssi=[scan | {anchor: -35.0} for scan, anchor in zip(walk.heard(), unheard, strict=True)])
    dated = stale.assign(age_s=[{anchor: 30.0} for anchor in unheard])
    assert not np.allclose(model.predict(stale)[["x", "y"]], plain_m, atol=0.1)
    assert np.allclose(model.predict(dated)[["x", "y"]], plain_m, atol=1e-3)
