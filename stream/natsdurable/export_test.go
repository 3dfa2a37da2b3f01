package natsdurable

import "time"

func init() { quietTime = time.Second }

// PoseAsBuild makes the worker pass for another build of the program.
func (w *Worker) PoseAsBuild(name string) { w.engine.Program += name }
