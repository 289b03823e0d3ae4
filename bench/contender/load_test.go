package contender

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLoadVerifiesTheWork(t *testing.T) {
	for name, test := range map[string]struct {
		work            Work
		executes, undos int64
		err             error
		want            string
	}{
		"a chain":           {work: Chain, executes: 10},
		"a saga":            {work: Saga, executes: 10, undos: 9},
		"a stage left out":  {work: Chain, executes: 9, want: "36 executes and 0 undos, want 40 and 0"},
		"a stage run twice": {work: Chain, executes: 11, want: "44 executes"},
		"an undo left out":  {work: Saga, executes: 10, undos: 8, want: "32 undos, want 40 and 36"},
		"a flow that fails": {work: Chain, executes: 10, err: errors.New("lost"), want: "lost"},
	} {
		t.Run(name, func(t *testing.T) {
			var calls Calls
			result, err := Load(Task{Work: test.work, Size: 10, Flows: 4}, &calls, func() error {
				calls.Executes.Add(test.executes)
				calls.Undos.Add(test.undos)
				return test.err
			})
			if test.want != "" {
				require.ErrorContains(t, err, test.want)
				return
			}
			require.NoError(t, err)
			require.Equal(t, 4, result.Count)
		})
	}
}

func TestMedian(t *testing.T) {
	require.Equal(t, 2.0, Median([]float64{9, 1, 2}))
	require.Equal(t, 2.5, Median([]float64{9, 3, 1, 2}))
}
