"""The entry point for `spark-submit jobs/submit.py JOB ...`."""

from jobs.cli import main

if __name__ == "__main__":
    main()
