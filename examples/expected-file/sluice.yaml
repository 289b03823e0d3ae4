name: expected-file

inboxes:
  incoming: {dir: inbox}

flows:
  load_files:
    stages:
      - id: load_subprocess
        stages:
          - id: load_task
            wait: {file: ExpectedIncomingData.dat}
          - id: keep
            run: |
              mkdir -p out
              cp -f "$SLUICE_FILE" "out/$SLUICE_RUN.dat"
            cancel: rm -f "out/$SLUICE_RUN.dat"
