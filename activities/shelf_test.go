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

func TestStagesAtOnceShareACopyOnlyWhenTheyMust(t *testing.T) {
	const content, stages = "ten bytes.", 6
	for name, c := range map[string]struct {
		private      bool
		room, copies int
	}{
		"named":               {private: true, room: 100, copies: stages},
		"named, with no room": {private: true, room: 15, copies: 3},
		"one of many":         {room: 100, copies: 1},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			files, err := store.NewDir(root)
			require.NoError(t, err)
			file := storetest.Add(t, files, "a", content)
			s := shelf{privateBytes: int64(c.room)}
			borrow := func() *fileCopy {
				lent, err := s.borrow(t.Context(), files, "run", file.ID, file.Name, c.private)
				assert.NoError(t, err)
				return lent
			}
			loans := make([]*fileCopy, stages)
			var borrowers sync.WaitGroup
			for i := range loans {
				borrowers.Go(func() { loans[i] = borrow() })
			}
			borrowers.Wait()
			users := map[*fileCopy]int{}
			for _, lent := range loans {
				users[lent]++
			}
			assert.Len(t, users, c.copies)

			for lent, count := range users {
				assert.False(t, s.isSpoiled(lent))
				require.NoError(t, os.Truncate(lent.path, 1))
				assert.Equal(t, count > 1, s.isSpoiled(lent))
			}
			loans = append(loans, borrow())
			assert.Equal(t, content, read(t, loans[stages].path), "for a stage that begins after the harm")
			assert.Equal(t, content, read(t, files.Locate(file.ID, file.Name)))
			for _, lent := range loans {
				s.giveBack(lent)
			}
			s.clear(0)
			left, err := os.ReadDir(filepath.Join(root, "scratch"))
			require.NoError(t, err)
			assert.Empty(t, left)
			assert.Empty(t, s.files)
		})
	}
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
