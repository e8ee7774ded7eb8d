import random

import pytest

from airflow_gpkg_quality.errors import PublicationError, UsageError
from airflow_gpkg_quality.gate.rollback import roll_back
from airflow_gpkg_quality.manifest import Run
from airflow_gpkg_quality.publication import Destination
from tests.publication.deliveries import counts, day


def test_the_restored_file_is_the_baseline_again(destination, deliver):
    first, second, third = map(deliver, (1, 2, 3))
    for delivery in (first, second, third):
        delivery.publish(destination)
    publication = destination.rollback(reason="Found at night").manifest.publication

    assert destination.address.read_bytes() == second.data
    assert (publication.rollback, publication.replaced) == (True, third.sha256)
    assert b"Found at night" in destination.sidecar.read_bytes()
    assert counts(destination.baseline(hint=third.manifest, run=day(2)).earlier) == [2, 1]
    assert [(v.current, v.rolled_back) for v in destination.versions()] == [
        (True, False),
        (False, True),
        (False, False),
    ]
    with pytest.raises(PublicationError, match="was rolled back"):
        third.publish(destination)
    assert third.by(Run(id="new")).publish(destination).outcome == "published"


def test_a_retried_rollback_goes_back_once_and_a_cleared_one_not_at_all(local, deliver):
    for count in (1, 2, 3):
        deliver(count).publish(local)
    run = Run(id="back")
    local.rollback(run=run)
    assert (local.rollback(run=run).repeated, counts([local.current()])) == (True, [2])
    deliver(4).by(Run(id="next")).publish(local)
    with pytest.raises(PublicationError, match="later delivery"):
        local.rollback(run=run)


def test_what_cannot_be_restored_is_refused_with_the_cause(local, deliver):
    with pytest.raises(PublicationError, match="nothing to roll back"):
        local.rollback()
    assert not local.address.parent.exists()
    first, second, third = map(deliver, (1, 2, 3))
    first.publish(local)
    with pytest.raises(PublicationError, match="no earlier version"):
        local.rollback()
    second.publish(Destination(local.address, keep=0))
    with pytest.raises(PublicationError, match=f"{first.sha256[:12]}.* is not kept"):
        local.rollback()
    third.publish(local)
    with pytest.raises(PublicationError, match=f"Kept: {second.sha256[:12]}"):
        local.rollback(to=first.sha256)
    with pytest.raises(UsageError, match="at least 6"):
        local.rollback(to="")
    assert local.rollback(to=third.sha256[:8].upper()).outcome == "unchanged"
    local.versions()[1].file.write_bytes(first.data)
    with pytest.raises(PublicationError, match="changed since it was kept"):
        local.rollback()
    assert local.address.read_bytes() == third.data


def test_a_restored_file_that_never_had_a_manifest_is_measured(local, deliver):
    legacy = deliver(1)
    local.address.write_bytes(legacy.data)
    deliver(2).publish(local)
    stored = roll_back(local, legacy.sha256).manifest
    baseline = local.baseline(hint=stored)
    assert (baseline.sha256, baseline.manifest, baseline.first_run) == (legacy.sha256, None, False)


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_publications_and_rollbacks_agrees_with_a_plain_list(local, deliver, seed):
    chance = random.Random(seed)
    deliveries = {count: deliver(count) for count in range(1, 7)}
    turns = []  # What stood after each change, newest first.
    for number in range(25):
        standing = turns[0] if turns else []
        kept = list(dict.fromkeys(turn[0] for turn in turns))[1:4]
        if kept and chance.random() < 0.4:
            count = chance.choice(kept)
            local.rollback(to=deliveries[count].sha256)
            turns.insert(0, next(turn for turn in turns if turn[0] == count))
        else:
            count = chance.choice(list(deliveries))
            deliveries[count].by(Run(id=str(number))).publish(local)
            if standing[:1] != [count]:
                turns.insert(0, [count, *standing])
        assert local.address.read_bytes() == deliveries[count].data
        assert counts(local.baseline().earlier) == turns[0]
        assert counts(v.manifest for v in local.versions()) == list(dict.fromkeys(t[0] for t in turns))[:4]
