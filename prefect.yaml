# For teams with work pools: `prefect deploy --all`. docs/schedules.md explains the rest.
# The workers need AutoJudge installed, and the keys and DB_* variables in their environment.
name: autojudge

# Nothing is pulled: the flow is in the installed package, and so is the config "nightly".
pull: []

deployments:
  - name: nightly
    entrypoint: autojudge_flows.schedule.firing_flow
    parameters:
      config: nightly # or the path of your own file on the workers
      results: /var/lib/autojudge # must outlast a flow run, and be the same on all the pool's workers
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    work_pool:
      name: autojudge
