# For teams with work pools: `prefect deploy -n NAME`. docs/prefect.md explains the rest.
# The workers need AutoJudge installed, and the keys and DB_* variables in their environment.
name: autojudge

# Nothing is pulled: the flows are in the installed package, and so are the configs that are named here.
pull: []

definitions:
  # It must outlast a flow run, and be the same folder on all the pool's workers.
  results: &results /var/lib/autojudge
  work_pool: &work_pool
    name: autojudge

deployments:
  - name: run
    entrypoint: autojudge_flows.run.run_flow
    parameters:
      target: who_and_when
      settings: { results: *results, limit: 20, budget: 1 }
    work_pool: *work_pool

  - name: sweep
    entrypoint: autojudge_flows.sweep.flow.sweep_flow
    parameters:
      config: accuracy
      settings: { results: *results }
    work_pool: *work_pool

  - name: table
    entrypoint: autojudge_flows.table.flow.table_flow
    parameters:
      config: paper
      settings: { results: *results, budget: 10 }
    work_pool: *work_pool

  - name: nightly
    entrypoint: autojudge_flows.schedule.firing_flow
    parameters:
      config: nightly # or the path of your own file on the workers
      results: *results
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    work_pool: *work_pool
