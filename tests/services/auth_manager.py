"""Airflow's simple auth manager has no rights by DAG, which real ones have."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class ByDag(SimpleAuthManager):
    """The user `regional` sees only the DAG `regions`."""

    def is_authorized_dag(self, *, user, details=None, **others):
        if user.get_name() == "regional" and details and details.id not in (None, "regions"):
            return False
        return super().is_authorized_dag(user=user, details=details, **others)
