"""How trufflepig is compiled."""

from trufflebench.builds.compiler import CargoPackage

# It uses let-chains, and does not declare a rust-version.
PACKAGE = CargoPackage("trufflepig", oldest_rust="1.88")
