# Conda supplies Python. The dependencies are listed once, in pyproject.toml.
name: bertprobe
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[book,test]
