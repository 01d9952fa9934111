# `nix-build` builds ingot against nixpkgs's PyTorch, which must be 2.13 or later.
# docs/packaging.md says how far this has been checked.
{
  pkgs ? import <nixpkgs> { },
  python3Packages ? pkgs.python3Packages,
}:
let
  inherit (pkgs) lib stdenv;
  inherit (python3Packages) python;
  versionLine = ".*__version__ = \"([^\"]+)\".*";
  isSource =
    path: _:
    !lib.elem (lib.removePrefix "${toString ./.}/" path) [
      "bench"
      "build"
      "dist"
      "src/torch_ingot/lib"
    ]
    && !lib.hasPrefix "." (baseNameOf path);
in
python3Packages.buildPythonPackage {
  pname = "torch-ingot";
  version = lib.head (builtins.match versionLine (builtins.readFile ./src/torch_ingot/__init__.py));
  pyproject = true;
  src = lib.cleanSourceWith {
    src = lib.cleanSource ./.;
    filter = isSource;
  };

  build-system = [ python3Packages.setuptools ];
  dependencies = [ python3Packages.torch ];

  # The store is read-only, and a user's PATH need not have a compiler.
  postInstall = ''
    PYTHONPATH=$out/${python.sitePackages}:$PYTHONPATH \
      ${python.interpreter} -m torch_ingot build --in-package
  '';
  makeWrapperArgs = [ "--set-default CC ${stdenv.cc}/bin/cc" ];

  nativeCheckInputs = [
    python3Packages.numpy
    python3Packages.pytestCheckHook
  ];
  enabledTestPaths = [
    "tests/cases"
    "tests/device/test_training.py"
  ];
  pythonImportsCheck = [ "torch_ingot" ];

  meta = {
    description = "PyTorch device with a C runtime that fuses the operations of unchanged programs";
    license = lib.licenses.mit;
    mainProgram = "ingot";
    platforms = lib.platforms.linux ++ lib.platforms.darwin;
  };
}
