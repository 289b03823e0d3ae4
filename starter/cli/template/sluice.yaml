# yaml-language-server: $schema=sluice.schema.json

inboxes:
  drop: {dir: in}

flows:
  # sluice run hello                        succeeds, and leaves a file in out/
  # sluice run hello --param fail=true      fails at the end, and is undone
  hello:
    params: {name: world, fail: false}
    env:
      # Values reach a command as variables, so they are never read as shell code.
      NAME: "${{ params.name }}"
      FAIL: "${{ params.fail }}"
    stages:
      - id: write
        run: |
          mkdir -p out
          printf 'Hello, %s!\n' "$NAME" > "out/$SLUICE_RUN.draft"
        cancel: rm -f "out/$SLUICE_RUN.draft"
      - id: publish
        run: cp "out/$SLUICE_RUN.draft" "out/$SLUICE_RUN.txt"
        cancel: rm -f "out/$SLUICE_RUN.txt"
      - id: check
        run: |
          if [ "$FAIL" = true ]; then echo "failing, as asked" >&2; exit 1; fi
          cat "out/$SLUICE_RUN.txt"

  # While sluice up runs, each .txt file that is put in in/ starts this flow.
  count_lines:
    on: {file: "{name}.txt"}
    stages:
      - id: count
        # The keys of the JSON object in $SLUICE_OUTPUT go into the run's data.
        run: |
          printf '{"lines": %d}' $(wc -l < "$SLUICE_FILE") > "$SLUICE_OUTPUT"
