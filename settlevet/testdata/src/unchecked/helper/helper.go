// Package helper never reads an operation's error.
package helper

import "cloud"

func isDone(name string) (bool, error) {
	op, err := cloud.Service.ZoneOperations.Get(name).Do() // want `Error is never read`
	return err == nil && op.Status == "DONE", err
}
