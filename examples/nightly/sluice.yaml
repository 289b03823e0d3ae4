name: nightly

inboxes:
  exports: {dir: inbox}

flows:
  close_day:
    on: {schedule: "0 2 * * *", timezone: Europe/Berlin}
    params:
      # The business date is the day before the run was due.
      date: ${{ (date(run.date) - duration("24h")).Format("2006-01-02") }}
    env:
      DATE: ${{ params.date }}
    stages:
      - id: inputs
        wait:
          timeout: 4h
          all:
            - {id: sales, file: "sales_{date}.csv", where: {date: "${{ params.date }}"}}
            - {id: refunds, file: "refunds_{date}.csv", where: {date: "${{ params.date }}"}}
            - {id: stock, file: "stock_{date}.csv", where: {date: "${{ params.date }}"}}

      - id: archive
        env:
          SALES: ${{ data.inputs.sales.path }}
          REFUNDS: ${{ data.inputs.refunds.path }}
          STOCK: ${{ data.inputs.stock.path }}
        run: |
          mkdir -p "out/day-$DATE"
          cp -f "$SALES" "out/day-$DATE/sales.csv"
          cp -f "$REFUNDS" "out/day-$DATE/refunds.csv"
          cp -f "$STOCK" "out/day-$DATE/stock.csv"
        cancel: rm -f "out/day-$DATE/sales.csv" "out/day-$DATE/refunds.csv" "out/day-$DATE/stock.csv"
        cancel_if_failed: true

    # At the deadline the wait fails, and its message names the files that have not come.
    on_cancel:
      id: alert
      env:
        WHY: ${{ error.message }}
      run: |
        mkdir -p out
        printf '%s is not closed: %s\n' "$DATE" "$WHY" >> out/alerts.txt
