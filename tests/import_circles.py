"""A contract for import-linter. Its own `acyclic_siblings` misses a circle through a package's `__init__`."""

from graphlib import CycleError, TopologicalSorter

from importlinter import Contract, ContractCheck, output


class NoCircles(Contract):
    """No module imports itself by way of others. Imports in functions and for type checking count too."""

    def check(self, graph, verbose, **options):
        imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"circle": error.args[1][::-1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" ->\n".join(check.metadata["circle"]))
