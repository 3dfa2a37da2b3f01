package pipeline

import (
	"slices"
	"strconv"

	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
)

// assumeFraming settles how a model that takes frames meets the stage's first signal, where the stage
// does not say: each row is a frame if it is as large as one, and otherwise frames are windows.
func (b *binding) assumeFraming() {
	if b.Has("mode") && !b.Has("window") {
		return
	}
	port, width := b.ports[0], b.in[0].width()
	size, axis := importer.FrameSize(port), importer.AxisForRows(port, width)
	stated, named := b.Axes[port.Name]
	switch {
	case size == 0 || b.Shapes[port.Name] != nil:
		return
	case b.Has("window"):
		// A flat input takes the window's rows end to end.
		if isFlat := len(fixedSizes(sizesOf(port))) == 1; isFlat && !named && width > 1 && int64(width)*int64(b.Int("window")) == int64(size) {
			b.Shapes[port.Name] = []int{1, b.Int("window"), width}
		}
		return
	case named && (b.Has("hop") || importer.HasVariables(b.file)) && stated >= -len(port.Shape) && stated < len(port.Shape):
		axis = (stated + len(port.Shape)) % len(port.Shape)
	case named:
		return
	}
	if axis < 0 {
		b.Assume("mode", "step")
	} else if steps, fixed := port.Shape[axis].Int(); fixed {
		b.Axes[port.Name] = axis
		b.Assume("window", strconv.Itoa(steps))
	}
}

// aliasOf returns the second name of one of a model's ports, or "".
func aliasOf(ports []onnx.Port, name string) string {
	if at := slices.IndexFunc(ports, func(port onnx.Port) bool { return port.Name == name }); at >= 0 && importer.ShownName(ports[at]) != name {
		return importer.ShownName(ports[at])
	}
	return ""
}
