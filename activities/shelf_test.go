package activities

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/store/storetest"
)

func TestStagesAtOnceShareOnlyALargeCopyAndNeverTheStoredFile(t *testing.T) {
	for size, wantCopies := range map[int64]int{maxPrivateCopy + 1: 1, 10: 4} {
		root := t.TempDir()
		files, err := store.NewDir(root)
		require.NoError(t, err)
		file := storetest.Add(t, files, "big", "")
		require.NoError(t, os.Truncate(files.Locate(file.ID, file.Name), size))
		var s shelf
		borrow := func() *loan {
			lent, err := s.borrow(t.Context(), files, "run", file.ID, file.Name)
			assert.NoError(t, err)
			return lent
		}
		loans := make([]*loan, 4)
		var borrowers sync.WaitGroup
		for i := range loans {
			borrowers.Go(func() { loans[i] = borrow() })
		}
		borrowers.Wait()
		copies, paths := map[*fileCopy]bool{}, map[string]bool{}
		for _, lent := range loans {
			copies[lent.of], paths[lent.path] = true, true
		}
		assert.Len(t, copies, wantCopies)
		assert.Len(t, paths, len(loans))

		require.NoError(t, os.Truncate(loans[0].path, 1))
		loans = append(loans, borrow())
		assert.Equal(t, size, sizeOf(t, loans[4].path), "for a stage that begins after the harm")
		for _, lent := range loans {
			s.giveBack(lent)
		}
		next := borrow()
		assert.Equal(t, size, sizeOf(t, next.path))
		assert.Equal(t, size, sizeOf(t, files.Locate(file.ID, file.Name)))

		s.giveBack(next)
		s.clear(0)
		left, err := os.ReadDir(filepath.Join(root, "scratch"))
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}

func sizeOf(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Size()
}
