"""This module creates the database of our own Prefect server.

Prefect would do so itself, but passes each statement of its hundred migrations through three threads.
The same migrations on a plain connection take half the time.
"""

import warnings
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from prefect.server.database import provide_database_interface


def create_database(file: Path) -> None:
    """Write a new database, whole or not at all."""
    prefect = provide_database_interface()
    scripts = ScriptDirectory(prefect.orm.versions_dir, version_locations=[prefect.orm.versions_dir])
    (draft := file.with_suffix(".new")).unlink(missing_ok=True)
    with sa.create_engine("sqlite://").connect() as connection, warnings.catch_warnings():
        warnings.simplefilter("ignore", sa.exc.SAWarning)
        options = {"target_metadata": prefect.Base.metadata, "transactional_ddl": True}
        context = MigrationContext.configure(connection, opts=options)
        with Operations.context(context) as operations, context.begin_transaction():
            # To copy a table, it would otherwise read every table that this one refers to.
            alter = partial(operations.batch_alter_table, reflect_kwargs={"resolve_fks": False})
            vars(operations)["batch_alter_table"] = alter
            for migration in reversed(list(scripts.walk_revisions())):
                migration.module.upgrade()
            context.stamp(scripts, "head")
        connection.exec_driver_sql("VACUUM INTO ?", (str(draft),))
    draft.rename(file)
