name: orders

inboxes:
  partner: {dir: inbox}

flows:
  load_orders:
    on: {file: "{name}.csv"}
    env:
      # The file's id keeps two files of the same name apart.
      BATCH: "out/${{ params.name }}-${{ file.id }}"
      LC_ALL: C
    stages:
      - id: check
        run: awk -f scripts/read.awk -v report=1 < "$SLUICE_FILE" > "$SLUICE_OUTPUT"

      - id: import
        run: |
          mkdir -p "$BATCH"
          awk -f scripts/read.awk < "$SLUICE_FILE" > "$BATCH/orders.tsv"
        cancel: rm -rf "$BATCH"
        cancel_if_failed: true

      - id: publish
        parallel:
          - id: pick_list
            run: awk -f scripts/pick-list.awk "$BATCH/orders.tsv" > "$BATCH/pick-list.txt"
            cancel: rm -f "$BATCH/pick-list.txt"
          - id: summary
            run: awk -f scripts/summary.awk "$BATCH/orders.tsv" > "$BATCH/summary.txt"
            cancel: rm -f "$BATCH/summary.txt"

      # One invoice for each shop that check found in the file.
      - id: bill
        for_each: data.shops
        as: shop
        env: {SHOP: "${{ params.shop }}"}
        stages:
          - id: invoice
            run: awk -f scripts/invoice.awk accounts.tsv "$BATCH/orders.tsv" > "$BATCH/invoice-$SHOP.txt"
            cancel: rm -f "$BATCH/invoice-$SHOP.txt"
            cancel_if_failed: true

    on_cancel:
      id: alert
      run: [printf, "%s was undone: %s\n", "${{ file.name }}", "${{ error.message }}"]
