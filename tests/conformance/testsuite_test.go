package conformance

import (
	"testing"

	"github.com/sluiceflow/sluice/flowtest"
)

func TestAllCasesOnTheTestEnvironment(t *testing.T) {
	for _, c := range loadCases(t) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			w := newWitness(t)
			w.verify(t, c, flowtest.New(t, w.build(c.Flow)).Run(c.Flow.Flow, nil).Report)
		})
	}
}
