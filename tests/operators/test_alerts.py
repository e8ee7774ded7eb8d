import json
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from fixtures.parcels import CONTRACT
from tests.builder import edit
from tests.s3 import free_port

pytestmark = pytest.mark.usefixtures("unforked")

BODY = """
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier

    mail = SmtpNotifier(
        to="{{ gpkg.steward }}", subject="{{ gpkg.subject }}", html_content="{{ gpkg.html }}",
        from_email="airflow@example.org",
    )

    @task_group
    def each(path, dataset):
        quality_gate(
            path=path, contract=rules, dataset=dataset, variables={"who": dataset}, notify=mail,
            level_tasks=False, retries=1, retry_delay=timedelta(0),
        )

    each.expand_kwargs(jobs)
"""


@pytest.fixture
def inbox(monkeypatch):
    received = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            received.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
            return "250 OK"

    server = Controller(Handler(), hostname="127.0.0.1", port=free_port(), ready_timeout=60)
    server.start()
    extra = {"disable_tls": True, "disable_ssl": True}
    connection = {"conn_type": "smtp", "host": "127.0.0.1", "port": server.port, "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))
    yield received
    server.stop()


def test_each_steward_gets_one_mail_that_names_the_dataset_and_the_step(site, inbox):
    good = site.deliver(400).rename(site.folder / "good.gpkg")
    edit(site.deliver(400), "UPDATE parcels SET area_m2 = '<b>{{ 7 * 7 }}' WHERE fid = 3")
    files = {"north": site.path, "south": site.folder / "missing.gpkg", "east": good}
    jobs = [{"path": str(file), "dataset": name} for name, file in files.items()]
    rules = {"extends": str(CONTRACT), "steward": "${who}@example.org"}
    assert site.airflow.run(site.dag(BODY, jobs=jobs, rules=rules)).state == "failed"

    assert sorted(to for to, _ in inbox) == [["north@example.org"], ["south@example.org"]]
    north, south = (mail for _, mail in sorted(inbox, key=lambda one: one[0]))
    assert north["subject"].startswith("north failed at step each.quality_gate.verdict")
    assert "&lt;b&gt;{{ 7 * 7 }}" in north.get_body().get_content()
    assert south["subject"].startswith("south failed at step each.quality_gate.scan")
    assert "missing.gpkg does not exist" in south.get_body().get_content()
