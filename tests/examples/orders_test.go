package examples_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowtest"
)

func goodBatch() map[string]string {
	return map[string]string{
		"orders.tsv": "1001\tnorth\tEspresso beans\t12\t1450\n1002\tharbour\tMug, blue\t6\t725\n1003\tnorth\tCafé filter\t40\t35\n" +
			"1004\tstation\tEspresso beans\t3\t1450\n1005\tharbour\tOat milk\t24\t190\n",
		"pick-list.txt":       "    15  Espresso beans\n     6  Mug, blue\n    40  Café filter\n    24  Oat milk\n",
		"summary.txt":         "5 orders, total 320.60\n",
		"invoice-north.txt":   "Invoice for North Street Store\n1001: 12 x Espresso beans at 14.50\n1003: 40 x Café filter at 0.35\nTotal 188.00\n",
		"invoice-harbour.txt": "Invoice for Harbour Kiosk\n1002: 6 x Mug, blue at 7.25\n1005: 24 x Oat milk at 1.90\nTotal 89.10\n",
		"invoice-station.txt": "Invoice for Station Shop\n1004: 3 x Espresso beans at 14.50\nTotal 43.50\n",
	}
}

func loadOrders(t *testing.T, name, content string) (run *flowtest.Result, project string) {
	t.Helper()
	project = copyExample(t, "orders")
	return flowtest.Load(t, filepath.Join(project, "sluice.yaml")).DeliverFile(0, name, content).Run("load_orders", nil), project
}

func sample(t *testing.T, name string) string { return read(t, root, "examples/orders/samples", name) }

func TestOrdersAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	good := sample(t, "good.csv")
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(good) }
	for form, content := range map[string]string{
		"clean":            good,
		"BOM and CRLF":     "\uFEFF" + swap("\n", "\r\n"),
		"CR":               swap("\n", "\r"),
		"no final newline": strings.TrimSpace(good),
		"header case":      swap("order_id,shop", `"Order ID",SHOP`, "north", "North"),
		"spaces":           swap("Mug, blue", "Mug, blue", ",", " , ", "\n", "\u00a0\n"),
		"empty rows":       swap("\n", ",\n\n,,,,\n"),
		"semicolons":       "sep=;\n" + swap("Mug, blue", "Mug, blue", ",", ";", ".", ","),
		"tabs":             swap(`"Mug, blue"`, "Mug, blue", ",", "\t"),
		"line break":       swap("Oat milk", "\"Oat\r\nmilk\""),
		"further column":   swap("price\n", "price,note\n", "\n", `,"say ""hi"", twice"`+"\n"),
	} {
		t.Run(form, func(t *testing.T) {
			run, project := loadOrders(t, "week 1.CSV", content)
			require.NoError(t, run.Err())
			require.Equal(t, goodBatch(), written(t, project))
		})
	}
}

func TestOrdersThatCannotBeReadNameTheCause(t *testing.T) {
	t.Parallel()
	const header = "order_id,shop,product,quantity,price\n"
	for cause, content := range map[string]string{
		"the file has no orders":                      header,
		"line 1: the header has no column price":      "order_id,shop,product,quantity\n",
		"line 1: the header has the column shop":      "shop," + header,
		"line 1: the text is not UTF-8":               "\xff\xfeo\x00r\x00",
		"line 2: the text is not UTF-8":               header + "1,north,Caf\xe9,1,1\n",
		"line 2: a quote is never closed":             header + "1,north,\"Tea,1,1\n2,north,Tea,1,1\n",
		"line 2: the row has 6 fields":                header + "1,north,Tea,1,4,80\n",
		`line 2: the price "1.234" is not an amount`:  header + "1,north,Tea,1,1.234\n",
		`line 2: the quantity "1.000" is not a whole`: header + "1,north,Tea,1.000,1\n",
		`line 2: the shop "../x" is not a code`:       header + "1,../x,Tea,1,1\n",
		"line 3: the price is missing":                header + "1,north,Tea,1,1\n2,north,Tea,1\n",
		"line 3: order 1 is on line 2 too":            header + "1,north,Tea,1,1\n1,north,Tea,1,1\n",
	} {
		t.Run(cause, func(t *testing.T) {
			run, project := loadOrders(t, "a.csv", content)
			require.Contains(t, run.Stage("check").Error, cause)
			require.NoDirExists(t, filepath.Join(project, "out"))
		})
	}
}

func TestBadOrdersAreUndoneLastFirst(t *testing.T) {
	t.Parallel()
	run, project := loadOrders(t, "bad.csv", sample(t, "bad.csv"))
	require.Equal(t, flow.Cancelled, run.Status)
	require.Contains(t, run.Error, "shop airport has no account")
	require.Len(t, run.Undone, 6)
	require.Equal(t, []string{"bill/bill[2]/invoice", "bill/bill[1]/invoice", "bill/bill[0]/invoice"}, run.Undone[:3])
	require.Equal(t, "import", run.Undone[5])
	left, err := os.ReadDir(filepath.Join(project, "out"))
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestOrderFileNameStaysText(t *testing.T) {
	t.Parallel()
	run, project := loadOrders(t, `-a=b $(touch ran) "x" *.csv`, sample(t, "good.csv"))
	require.NoError(t, run.Err())
	require.Equal(t, goodBatch(), written(t, project))
	require.NoFileExists(t, filepath.Join(project, "ran"))
}
