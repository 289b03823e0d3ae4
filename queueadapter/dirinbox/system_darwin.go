package dirinbox

import (
	"io/fs"
	"os"
	"syscall"
	"time"
)

const (
	// Notifications through kqueue would open every entry of the inbox, so listing alone is used.
	notifies = false
	idlePoll = 200 * time.Millisecond
)

func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctimespec.Unix())
}

func askSystem(*os.File) writerState { return writerUnknown }
