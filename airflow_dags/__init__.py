"""Copy sidmill_dags.py and a sidmill.yaml into the folder of DAGs."""
