name: saved
# The saved data folder must still hold everything when it is opened years later.
retention: 5200w
queues: {wait_lifespan: 5200w, error_lifespan: 5200w}
inboxes:
  in: {dir: in, ready: rename, duplicate_window: 5200w}
flows:
  load:
    on: {file: "orders_{day}.csv"}
    params: {day: null}
    env: {DAY: "${{ params.day }}"}
    stages:
      - id: import
        run: |
          echo "import $DAY" | tee -a ledger
          echo "{\"batch\": \"batch-$DAY\"}" >"$SLUICE_OUTPUT"
        cancel: echo "unimport $DAY" >>ledger
      - id: rates
        wait: {file: "rates_{day}.csv", where: {day: "${{ params.day }}"}}
      - id: publish
        env: {RATES: "${{ data.rates.path }}", BATCH: "${{ data.batch }}"}
        run: |
          [ "$DAY" != bad ] || [ -e mended ]
          echo "publish $BATCH:" $(cat "$SLUICE_FILE" "$RATES") >>ledger
  cut_off:
    stages:
      - {id: first, run: "true", cancel: echo "undo first" >>ledger}
      - id: hang
        run: |
          echo "$SLUICE_KEY" >>keys
          [ -e mended ] || sleep 600
          exit 1
