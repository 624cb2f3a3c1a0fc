"""From survey files through training and promotion to rollback, while another admin is at work too."""

import re
import time

import pandas as pd
from playwright.sync_api import expect


def run_job(site, eventually, **order):
    job = site("POST", "jobs", order)
    ended = eventually(
        lambda: (found := site("GET", f"jobs/{job['id']}"))["state"] in ("done", "failed") and found, 300
    )
    assert ended["state"] == "done", ended["text"]


def add_walk(site, name, length_m):
    """Twenty seconds along the corridor."""
    start_s = time.time() - 100
    ends = [(start_s, 1), (start_s + 20, 1 + length_m)]
    waypoints = [{"time": time_s, "truth": {"x": x, "y": 7, "z": 1.2, "floor": 0}} for time_s, x in ends]
    scans = [{"time": start_s + n, "rssi": {"02:00:00:00:00:00": -50 - n}} for n in range(20)]
    site("POST", "visits", {"id": name, "device": name, "waypoints": waypoints, "scans": scans})


def champion(site):
    return next(one["version"] for one in site("GET", "models")["versions"] if "champion" in one["aliases"])


def test_an_upload_is_previewed_and_stored_with_its_own_hints_and_can_be_left_out(
    console, site, office_files, tmp_path
):
    first, second = sorted(office_files.iterdir())[:2]
    table = pd.read_csv(first)
    table[["x", "y", "z"]] *= 100
    table.to_csv(tmp_path / "in-cm.csv", index=False)
    tab = console(site, "setup/files")
    tab.get_by_label("Choose or drop survey files").set_input_files(tmp_path / "in-cm.csv")
    tab.get_by_label("Units").fill("cm")
    expect(tab.button("Store the survey")).to_be_disabled()  # until it has been seen as it will be stored
    tab.press("Read again")
    expect(tab.locator("pre")).to_contain_text(re.compile(r"x: \d\.\d+ to \d\d\.\d+ m"))
    assert not site("GET")["survey"]["cells"]
    tab.press("Store the survey")
    with tab.expect_popup() as report:
        tab.get_by_role("link", name="Data Docs").click()
    expect(report.value.get_by_text("The checks of the readings")).to_be_visible()
    report.value.close()

    tab.get_by_label("Choose or drop survey files").set_input_files(second)
    expect(tab.get_by_label("Units")).to_have_value("")
    expect(tab.locator("pre")).to_contain_text(re.compile(r"x: \d\.\d+ to \d\d\.\d+ m"))
    tab.visit("Live")
    tab.sees("is not stored yet")
    tab.confirm("Cancel")
    tab.press("Discard")
    tab.press(re.compile("^Leave out"))
    tab.confirm("Leave out")
    tab.sees("left out")
    assert not site("GET")["survey"]["cells"]


def test_training_promotion_and_rollback_act_on_what_was_confirmed(
    console, new_site, platform, office_files, eventually
):
    platform.run("train", "tower", office_files, "--model", "wknn", "--set", "k=1")
    site = new_site("tower")
    add_walk(site, "stroller", 4)
    add_walk(site, "sprinter", 900)
    tab = console(site, "models")
    tab.press("Train with options")
    tab.get_by_label("Method").select_option("wknn")
    tab.get_by_label("k", exact=True).fill("8")
    tab.get_by_label("Promote it if").uncheck()
    tab.confirm("Train")
    training = tab.locator(".job", has_text="Training")
    expect(training).to_contain_text("Version 2 is not promoted")
    expect(tab.button("Version 1")).to_have_attribute("aria-pressed", "true")  # the card never moves by itself

    tab.press("Version 2")
    expect(tab.get_by_role("heading", name="Version 2 beside the champion, version 1")).to_be_visible()
    expect(tab.get_by_role("heading", name="The gate passes it")).to_be_visible()
    expect(tab.locator(".chart polyline")).to_have_count(2)
    expect(tab.get_by_role("application", name="Error map")).to_have_count(2)
    version = site("GET", "models")["versions"][1]
    expect(tab.get_by_role("link", name="Run")).to_have_attribute("href", re.compile(f"/runs/{version['run_id']}$"))
    tab.locator("summary", has_text="Settings").click()
    tab.sees("k=8")
    tab.press("Try on some devices")
    tab.confirm("Start the canary")
    tab.sees("It serves 10% of the devices")
    tab.press("Stop the canary")
    tab.confirm("Stop")
    expect(tab.button("Stop the canary")).to_have_count(0)
    tab.press("Promote version 2")
    tab.keyboard.type("more neighbours\n")
    expect(tab.locator(".trail")).to_contain_text("more neighbours")
    expect(tab.locator(".job", has_text="Promotion")).to_contain_text("done")
    expect(training).to_contain_text("Version 2 is not promoted")

    tab.press("Roll back to version 1")
    run_job(site, eventually, kind="rollback", reason="Another admin was quicker.")
    expect(tab.locator(".trail")).to_contain_text("Another admin was quicker")
    tab.confirm("Roll back")
    expect(tab.locator(".job", has_text="Rollback")).to_contain_text("failed")
    expect(tab.button("Version 2")).to_have_attribute("aria-pressed", "true")
    assert champion(site) == 1

    tab.sees("The checks refused 1 visit")
    tab.get_by_role("link", name="See why").first.click()
    tab.sees("faster than the site's limit")
    stroll = tab.locator("div.item", has_text="stroller")
    expect(stroll).to_contain_text("in the survey")
    stroll.get_by_role("button", name="Undo").click()
    tab.confirm("Undo visit")
    expect(stroll).to_contain_text("left out")

    tab.visit("Health")
    tab.press("Check now")
    tab.sees("too few places to tell")
    phone = console(site, "models", phone=True)
    for name, shown in {
        "Models": "Where version",
        "Health": "places",
        "Set-up": "has no plan",
        "Survey": "help",
    }.items():
        phone.visit(name)
        phone.sees(shown)
        phone.assert_fits()


def test_a_schedule_shows_its_next_run_and_an_empty_line_does_not_remove_it(console, site):
    tab = console(site, "models")
    tab.press("Set a schedule")
    tab.get_by_label("Time zone").select_option("Asia/Tokyo")
    tab.confirm("Save schedule")
    tab.sees(re.compile(r"Next run: .*3:00\sAM \(Asia/Tokyo\)"))
    tab.sees("Last run: none yet")
    tab.press("Change schedule")
    tab.get_by_role("combobox", name="Retrain").select_option("By a cron line")
    tab.get_by_label("Cron line", exact=True).fill(" ")
    tab.confirm("Save schedule")
    tab.sees("Type a cron line")
    tab.confirm("Cancel")
    assert site("GET", "schedule")["schedule"]["cron"] == "0 3 * * *"
    tab.press("Remove schedule")
    tab.confirm("Stop retraining")
    tab.sees("does not retrain by itself")


def test_a_page_learns_that_its_server_runs_jobs_again(console, site):
    tab = console(site, "models")
    tab.route("**/v1/session", lambda route: route.fulfill(json=route.fetch().json() | {"runs_jobs": False}))
    tab.skip(5)
    tab.sees("This server runs no jobs")
    expect(tab.button("Train a model")).to_have_count(0)
    tab.unroute("**/v1/session")
    tab.skip(5)
    expect(tab.button("Train a model")).to_be_visible()
