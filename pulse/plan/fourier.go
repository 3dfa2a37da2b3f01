package plan

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/pulsed/pulsed/kernels"
)

type fourier struct {
	fft           *kernels.FFT
	inputs        addressList
	out           operand
	inverse       bool
	frames, width int // per row, and the width of a result
}

type madeSpectrum struct {
	samples []int64
	window  []float32
	into    *buffer
}

// Spectrum returns the result of an earlier forward transform of the same samples, if there is
// one whose window suits.
func (b *Builder) Spectrum(samples View, suits func(window []float32) bool) (View, bool) {
	for _, made := range b.spectra[samples.Refs[0]] {
		if b.sameRows(made.into) && slices.Equal(made.samples, samples.Refs) && suits(made.window) {
			return whole(made.into, false), true
		}
	}
	return View{}, false
}

// HasFFT reports whether Fourier takes frames of n samples.
func HasFFT(n int) bool { return n >= 16 && n <= 8192 && n&(n-1) == 0 }

// Fourier transforms each frame of n samples into n/2+1 real parts followed by as many imaginary
// parts, or back. The window, if there is one, applies to the samples.
func (b *Builder) Fourier(x View, pixels []int32, n int, window []float32, inverse bool) View {
	f := &fourier{fft: kernels.NewFFT(n, window), inverse: inverse, width: n + 2}
	size, name := n, "fft"
	if inverse {
		size, f.width, name = n+2, n, "inverse_fft"
	}
	frames := x
	if pixels != nil {
		frames = x.Pick(pixels)
		if samples := frames.Refs; window != nil && !inverse {
			defer func() {
				b.spectra[samples[0]] = append(b.spectra[samples[0]], madeSpectrum{samples, window, f.out.buffer})
			}()
		}
		if !frames.Contiguous(size) && len(x.Refs) < len(pixels) {
			frames = whole(b.copy(x), false).Pick(pixels) // Frames overlap: copy each sample once.
		}
	}
	f.frames = len(frames.Refs) / size
	reads := b.addressing(&f.inputs, b.runsOf(frames, size), size)
	f.out = operand{b.newBuffer(scratch, f.frames*f.width), 0}
	b.model.sizes.temporary = max(b.model.sizes.temporary, f.fft.Scratch())
	b.addStep(fmt.Sprintf("%s_%dx%d", name, f.frames, n), f, reads, f.out.buffer).work = f.frames * n * bits.Len(uint(n))
	return whole(f.out.buffer, false)
}

func (f *fourier) run(w *Worker, rows span) {
	most := max(len(w.table)/f.frames, 1)
	if rows.stride > 1 {
		most = 1
	}
	for done := 0; done < rows.count; done += most {
		part := span{rows.first + done*rows.stride, min(most, rows.count-done), 1}
		out := kernels.Rows{Data: w.rows(f.out, part).Data, Stride: f.width}
		if f.inverse {
			f.fft.Inverse(out, f.inputs.fill(w, part), w.temporary)
		} else {
			f.fft.Forward(out, f.inputs.fill(w, part), w.temporary)
		}
	}
}
