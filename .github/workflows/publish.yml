name: Publish

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      execute_run_id:
        description: The ID of an Execute run whose outputs replace the committed ones
        required: false

permissions:
  contents: read

concurrency:
  group: publish-${{ github.ref }}

env:
  TORCH_BACKEND: cpu

jobs:
  build:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - id: executed
        name: Check that the Execute run is of this commit
        if: inputs.execute_run_id
        env:
          GH_TOKEN: ${{ github.token }}
          EXECUTE_RUN_ID: ${{ inputs.execute_run_id }}
        run: |
          executed_sha=$(gh run view "$EXECUTE_RUN_ID" --repo "$GITHUB_REPOSITORY" --json headSha --jq .headSha)
          if [ "$executed_sha" = "$GITHUB_SHA" ]; then
            echo "is_current=true" >> "$GITHUB_OUTPUT"
          else
            echo "::warning::Run $EXECUTE_RUN_ID executed $executed_sha, not $GITHUB_SHA. Publishing the committed outputs."
          fi
      - if: steps.executed.outputs.is_current
        uses: actions/download-artifact@v8
        with:
          run-id: ${{ inputs.execute_run_id }}
          github-token: ${{ github.token }}
          pattern: chapter-*
          merge-multiple: true
          path: book/chapters
      - run: make book
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - uses: actions/upload-artifact@v7
        with:
          name: notebooks
          path: _build/html/notebooks
          if-no-files-found: error
          overwrite: true

  # Colab opens notebooks from a branch, not from a Pages site.
  notebooks:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: notebooks
          path: notebooks
      - name: Push the notebooks to the gh-pages branch
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git init --quiet --initial-branch gh-pages
          git add notebooks
          git -c user.name=github-actions -c user.email=github-actions@users.noreply.github.com commit --quiet -m "Publish $GITHUB_SHA"
          gh auth setup-git
          git push --force "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" gh-pages

  deploy:
    needs: notebooks
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
