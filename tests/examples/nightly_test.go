package examples_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowtest"
)

func TestNightlyAlertNamesTheMissingFiles(t *testing.T) {
	project := copyExample(t, "nightly")
	kit := flowtest.Load(t, filepath.Join(project, "sluice.yaml"))
	kit.Start = time.Date(2027, 3, 2, 2, 0, 0, 0, time.UTC)

	run := kit.
		DeliverFile(0, "stock_2027-02-28.csv", "of another day").
		DeliverFile(time.Hour, "sales_2027-03-01.csv", "shop,amount\n").
		Run("close_day", nil)

	require.Equal(t, flow.Cancelled, run.Status)
	require.Equal(t, 4*time.Hour, run.Elapsed.Round(time.Minute))
	require.Equal(t, "2027-03-01 is not closed: timed out after 4h0m0s waiting for refunds_2027-03-01.csv, stock_2027-03-01.csv\n",
		read(t, project, "out/alerts.txt"))
}
