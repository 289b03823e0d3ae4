//go:build !linux

package upgrade_test

import "log"

func hideHostName() { log.Fatal("record the fixtures: that needs Linux") }
