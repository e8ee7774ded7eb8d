"""Reports in Airflow's UI. Every Airflow process loads the plugin, so only `routes` may import much."""
