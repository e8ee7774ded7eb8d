"""Through an API server, scheduler, DAG processor and triggerer. One file, so that they start only once.

The UI is served under a path, which every link must keep.
"""

import json
import shutil
import time
from importlib.metadata import version
from urllib.parse import quote

import pytest

from airflow_gpkg_quality import publish
from fixtures.local_airflow import ROOT
from fixtures.parcels import CONTRACT, write_parcels
from fixtures.services import running_airflow
from tests.builder import edit

pytestmark = [pytest.mark.services, pytest.mark.airflow]

# Airflow 3.3 forbids downloads in a tab's frame, and keeps the first text of a request that is made again.
IS_AIRFLOW_3_3 = version("apache-airflow-core").startswith("3.3.")

REGIONS = """
from airflow.sdk import DAG, task_group
from airflow_gpkg_quality.operators import GpkgSummaryOperator
from airflow_gpkg_quality.sensors import GpkgReadySensor
from airflow_gpkg_quality.task_groups import quality_gate

with DAG("regions"):
    wait = GpkgReadySensor(
        task_id="wait", path=STORE + "/in/s*.gpkg", settle=0, poke_interval=1, deferrable=True
    )

    @task_group
    def region(path, destination):
        quality_gate(
            path=path, destination=destination, work_dir=STORE + "/work", approval=True, level_tasks=False
        )

    files = ("north.gpkg", "south.gpkg")
    wait >> region.expand_kwargs(
        [{"path": f"{STORE}/in/{file}", "destination": f"{STORE}/out/{file}"} for file in files]
    ) >> GpkgSummaryOperator(task_id="summary")
"""
APPROVAL = "region.quality_gate.approval"
PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def bucket(moto):
    return moto.new_bucket()


@pytest.fixture(scope="module")
def live_parcels(data):
    """The whole file. Its first half lies in the inbox from before Airflow starts, and so has settled."""
    whole = write_parcels(data / "inbox/live_parcels.gpkg", 3000).read_bytes()
    (data / "inbox/live_parcels.gpkg").write_bytes(whole[: len(whole) // 2])
    return whole


@pytest.fixture(scope="module")
def server(tmp_path_factory, data, moto, bucket, live_parcels):
    folder = tmp_path_factory.mktemp("server")
    dags = shutil.copytree(ROOT / "dags", folder / "dags")
    (dags / "regions.py").write_text(f"STORE = {bucket.replace('://', '://store@')!r}\n{REGIONS}")
    # The keys are only in the connection.
    settings = {key: value for key, value in moto.environment.items() if "_KEY" not in key} | {
        "GPKG_QUALITY_DATA": str(data),
        "GPKG_QUALITY_WORK_DIR": str(data / "work"),
        "AIRFLOW__CORE__AUTH_MANAGER": "tests.services.auth_manager.ByDag",
    }
    users = {"regional": "user"}
    with running_airflow(folder / "airflow", dags, settings, users=users, path="/airflow") as airflow:
        airflow.connect_to_store("store", moto)
        yield airflow


@pytest.fixture(scope="module")
def blocked(server, data):
    inbox = data / "inbox/parcels.gpkg"
    publish(write_parcels(inbox, 1600), data / "published/parcels.gpkg", CONTRACT)
    edit(inbox, "UPDATE parcels SET area_m2 = -1 WHERE fid IN (17, 900)")
    run = server.start_run("parcels")
    assert run.wait() == "failed"
    return run


@pytest.fixture(scope="module")
def regions(server, data, moto, bucket):
    """Two mapped gates whose files and reports are all in object storage. Both wait for a person."""
    old, new = (write_parcels(data / f"{count}.gpkg", count, total=400) for count in (400, 100))
    with pytest.MonkeyPatch.context() as patch:
        moto.use(patch)
        for name in ("north", "south"):
            publish(old, f"{bucket}/out/{name}.gpkg")
    run = server.start_run("regions")
    run.wait_for_task("wait", "deferred")
    for name in ("north", "south"):
        moto.filesystem().put_file(str(new), f"{bucket}/in/{name}.gpkg")
    server.processes.wait_for(
        "two questions", lambda: run.outcome() or len(run.tasks("state=awaiting_input")) == 2
    )
    return run


def log_in(page, server, user):
    page.set_default_timeout(PATIENCE_MS)
    page.fill("input[name=username]", user)
    page.fill("input[name=password]", server.passwords[user])
    page.click("button[type=submit]")


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path().read_bytes()


@pytest.fixture
def logged_in(server, visit):
    seen = visit("about:blank")
    page = seen.page
    page.set_default_timeout(PATIENCE_MS)
    page.goto(server.url)
    log_in(page, server, "admin")
    page.get_by_role("link", name="Dags").first.wait_for()
    seen.errors.clear()  # The UI finds out that it needs a login by being refused.
    yield seen
    assert seen.outside_requests == []


def reports_of(run):
    return f"/gpkg-quality/dags/{run.dag_id}/runs/{quote(run.run_id, safe='')}"


def log_of(run, task_id):
    folder = run.airflow.home / f"logs/dag_id={run.dag_id}/run_id={run.run_id}/task_id={task_id}"
    return "".join(file.read_text() for file in folder.rglob("*.log"))


def test_a_slow_copy_is_sampled_when_it_is_whole_and_its_consumer_starts(server, data, live_parcels, request):
    inbox, out = data / "inbox/live_parcels.gpkg", data / "published/live_parcels.gpkg"
    server.unpause("parcels_consumer")
    run = server.start_run("fast_gate")
    run.wait_for_task("wait", "deferred")
    server.processes.wait_for("the cause", lambda: "the file is truncated" in log_of(run, "wait"))
    with inbox.open("ab", buffering=0) as copy:
        while copy.tell() < len(live_parcels):
            assert run.tasks("task_id=wait")[0]["state"] == "deferred"
            copy.write(live_parcels[copy.tell() :][:100_000])
            time.sleep(1)
    request.getfixturevalue("blocked")  # While the file settles.

    assert run.wait() == "success"
    assert out.read_bytes() == live_parcels
    manifest = json.loads(out.with_suffix(".manifest.json").read_text())
    assert (manifest["scope"], manifest["run"]["id"]) == ("sampled", run.run_id)
    consumer = server.first_run("parcels_consumer")
    assert consumer.wait() == "success"
    assert manifest["sha256"] in log_of(consumer, "load")


@pytest.mark.browser
def test_the_report_of_a_bad_delivery_is_a_tab_of_its_run(server, blocked, logged_in, tmp_path):
    page = logged_in.page
    page.goto(server.url + blocked.page)
    page.get_by_role("link", name="GeoPackage report").click()
    report = page.frame_locator("iframe")
    assert "area_m2" in report.locator(".cause").inner_text()
    page.screenshot(path=tmp_path / "run.png")
    before = report.locator("#centre").inner_text()
    report.locator("button.finding").first.click()
    report.locator("#centre", has_not_text=before).wait_for()
    assert logged_in.errors == []

    inside = page.query_selector("iframe").content_frame()
    assert inside.evaluate("window.origin") == "null"
    for reach in ("parent.document.title", "document.cookie", "localStorage.length", "fetch('/api/v2/dags')"):
        with pytest.raises(Exception, match=r"SecurityError|Failed to fetch"):
            inside.evaluate(reach)


@pytest.mark.browser
def test_a_report_gives_its_findings_under_the_login_and_follows_the_theme(server, blocked, logged_in, visit):
    page = logged_in.page
    page.emulate_media(color_scheme="null")  # Emulation would overrule the UI's choice in every frame.
    page.evaluate("localStorage.theme = 'dark'")
    page.goto(server.url + blocked.page)
    page.get_by_role("link", name="GeoPackage report").click()
    report = page.frame_locator("iframe")
    report.locator(".cause").wait_for()
    assert report.locator("html").evaluate("(root) => getComputedStyle(root).colorScheme") == "dark"
    if not IS_AIRFLOW_3_3:
        assert b"area_m2 is -1" in downloaded(page, report.locator("#csv"))
        assert downloaded(page, report.locator("#findings-file")).startswith(b"SQLite format 3")
        report.get_by_role("link", name="Back to the report").click()
        report.locator(".cause").wait_for()

    page.goto(server.url + reports_of(blocked))
    address = page.locator("#findings-file").evaluate("(link) => link.href")
    assert downloaded(page, page.locator("#findings-file")).startswith(b"SQLite format 3")
    assert not visit("about:blank").page.request.get(address).body().startswith(b"SQLite")


@pytest.mark.browser
def test_the_gates_tasks_link_to_the_report(server, blocked, logged_in):
    page = logged_in.page
    page.goto(f"{server.url}{blocked.page}/tasks/quality_gate.scan/details")
    page.get_by_role("link", name="GeoPackage report").click()
    assert "area_m2" in page.inner_text(".cause")


def test_a_report_needs_a_login_with_access_to_its_dag(server, blocked, regions):
    assert "area_m2" in server.api.get(reports_of(blocked)).text
    regional = server.client("regional")
    for client, status in ((server.client(), 401), (regional, 403)):
        answer = client.get(reports_of(blocked))
        assert (answer.status_code, "area_m2" in answer.text) == (status, False)
        assert client.get(reports_of(blocked), params={"dag_id": "regions"}).is_client_error
    assert regional.get(reports_of(regions)).status_code == 200
    borrowed = regional.get(reports_of(blocked).replace("/parcels/", "/regions/"))
    assert (borrowed.status_code, "There is no report" in borrowed.text) == (404, True)


@pytest.mark.browser
def test_a_link_opened_while_logged_out_leads_to_the_login_and_back(server, blocked, regions, visit):
    page = visit("about:blank").page
    page.set_default_timeout(PATIENCE_MS)
    link = f"{server.url}{reports_of(regions)}?task_id={APPROVAL}&map_index=1"
    page.goto(link)
    log_in(page, server, "regional")
    page.locator(".eyebrow", has_text="south").wait_for()
    assert page.url == link
    assert page.goto(server.url + reports_of(blocked)).status == 403
    assert page.inner_text("h2") == "You may not read this report"
    findings = reports_of(blocked).replace("/runs/", "/findings/") + "?task_id=quality_gate.blocked"
    assert page.request.get(server.url + findings).status == 403


def test_a_forged_xcom_gets_no_other_file(server, blocked, regions):
    entries = f"{blocked.path}/taskInstances/quality_gate.blocked/xcomEntries"
    of_another_dag = server.call("GET", f"{entries}/gpkg_report")["value"]
    entries, answers = f"{regions.path}/taskInstances/wait/xcomEntries", set()
    server.call("POST", entries, key="gpkg_report", value="")
    for forged in (str(server.home / "passwords.json"), str(server.home / "absent"), of_another_dag):
        server.call("PATCH", f"{entries}/gpkg_report", value=forged)
        answer = server.api.get(reports_of(regions), params={"task_id": "wait"})
        answers.add((answer.status_code, answer.text))
    server.api.delete(f"/api/v2/{entries}/gpkg_report").raise_for_status()
    ((status, text),) = answers
    assert (status, "This report is not available" in text) == (404, True)


@pytest.mark.browser
def test_mapped_gates_show_their_reports_from_object_storage(server, regions, logged_in, tmp_path):
    page = logged_in.page
    page.emulate_media(color_scheme="null")
    page.evaluate("localStorage.theme = 'dark'")
    page.goto(f"{server.url}{regions.page}/plugin/gpkg-report")
    listing = page.frame_locator("iframe")
    report = listing.frame_locator("iframe")
    report.locator(".eyebrow", has_text="north").wait_for()
    listing.get_by_role("link", name="south").click()
    report.locator(".eyebrow", has_text="south").wait_for()
    assert "waiting for approval" in report.locator(".outcome").inner_text()
    page.reload()
    report.locator(".eyebrow", has_text="south").wait_for()
    assert listing.locator("[aria-current]").inner_text().split() == ["south", "waiting", "for", "approval"]
    for frame in (listing, report):
        assert frame.locator("html").evaluate("(root) => getComputedStyle(root).colorScheme") == "dark"
    report.locator("body[data-ready]").wait_for()
    page.screenshot(path=tmp_path / "mapped.png")
    if not IS_AIRFLOW_3_3:
        assert downloaded(page, report.locator("#findings-file")).startswith(b"SQLite format 3")
    assert logged_in.errors == []


@pytest.mark.browser
def test_a_request_links_to_its_report_and_a_blank_reason_is_asked_again(server, regions, logged_in):
    question = f"{regions.path}/taskInstances/{APPROVAL}/0/hitlDetails"
    server.call("PATCH", question, chosen_options=["Approve"], params_input={"reason": " "})

    def asked_again():
        details = server.call("GET", question)
        return (IS_AIRFLOW_3_3 or "without a reason" in details["body"]) and not details["response_received"]

    server.processes.wait_for("the second question", asked_again, seconds=120)
    page = logged_in.page
    page.goto(f"{server.url}{regions.page}/tasks/{APPROVAL}/mapped/0/required_actions")
    page.goto(page.get_by_role("link", name="Open the report").evaluate("(link) => link.href"))
    assert "north" in page.inner_text(".eyebrow")


def test_a_person_approves_one_file_and_rejects_the_other(server, regions, data, moto, bucket):
    regional = server.client("regional")
    for index, (option, reason) in enumerate([("Approve", "Boundary review"), ("Reject", "Ask again")]):
        answer = {"chosen_options": [option], "params_input": {"reason": reason}}
        question = f"/api/v2/{regions.path}/taskInstances/{APPROVAL}/{index}/hitlDetails"
        regional.patch(question, json=answer).raise_for_status()
    assert regions.wait() == "failed"
    read = moto.filesystem().cat_file
    assert read(f"{bucket}/out/north.gpkg") == (data / "100.gpkg").read_bytes()
    assert read(f"{bucket}/out/south.gpkg") == (data / "400.gpkg").read_bytes()
    override = json.loads(read(f"{bucket}/out/north.manifest.json"))["publication"]["override"]
    assert (override["by"], override["reason"]) == ("regional", "Boundary review")
    rejected = regional.get(reports_of(regions), params={"task_id": APPROVAL, "map_index": 1})
    assert "regional rejected it: Ask again" in rejected.text


@pytest.mark.browser
def test_the_summary_leads_to_the_report_of_a_failed_dataset(server, regions, logged_in, tmp_path):
    """It follows the answers above, which end the run."""
    page = logged_in.page
    page.goto(f"{server.url}{regions.page}/plugin/gpkg-report")
    listing = page.frame_locator("iframe")
    report = listing.frame_locator("iframe")
    link = report.get_by_role("link", name="Report of south")
    assert link.get_attribute("href").startswith(server.url + reports_of(regions))
    assert listing.locator(".badge").all_inner_texts() == ["blocked", "published by override"]
    page.screenshot(path=tmp_path / "summary.png")
    link.click()
    report.locator(".outcome", has_text="regional rejected it").wait_for()
    assert logged_in.errors == []


def test_the_triggerer_reaches_object_storage_through_its_connection(regions):
    assert regions.tasks("task_id=wait")[0]["state"] == "success"
    assert "could not look" not in log_of(regions, "wait")


def test_nothing_listens_beyond_loopback(server):
    assert server.processes.listening() == {("127.0.0.1", server.port)}
