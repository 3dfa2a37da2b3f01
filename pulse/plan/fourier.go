package plan

import (
	"fmt"
	"math/bits"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
)

type fourier struct {
	fft           *kernels.FFT
	inputs        addressList
	out           operand
	inverse       bool
	frames, width int // per row, and the width of a result
}

type earlierSpectrum struct {
	samples strided.Seq
	window  []float32
	into    *buffer
}

// Spectrum returns the result of an earlier call of WindowedSpectrum for the same samples, if there is one
// whose window passes the test.
func (b *Builder) Spectrum(samples View, test func(window []float32) bool) (View, bool) {
	for _, earlier := range b.spectra[samples.refs.At(0)] {
		if b.sameRows(earlier.into) && earlier.samples.Equal(samples.refs) && test(earlier.window) {
			return floatsOf(earlier.into), true
		}
	}
	return View{}, false
}

// HasFFT reports whether Fourier takes frames of n samples.
func HasFFT(n int) bool { return n >= 16 && n <= 8192 && n&(n-1) == 0 }

// WindowedSpectrum is the forward Fourier of the frames that the places pick from x, each times the window.
func (b *Builder) WindowedSpectrum(x View, places strided.Seq, window []float32) View {
	samples := x.Pick(places)
	frames := samples
	if !frames.Contiguous(len(window)) && x.Len() < places.Len() {
		frames = b.Copy(x).Pick(places) // Frames overlap: copy each sample once.
	}
	into := b.transform(frames, len(window), window, false)
	first := samples.refs.At(0)
	b.spectra[first] = append(b.spectra[first], earlierSpectrum{samples.refs, window, into})
	return floatsOf(into)
}

// Fourier transforms each frame of n samples into n/2+1 real parts followed by as many imaginary parts, or back.
func (b *Builder) Fourier(frames View, n int, inverse bool) View {
	return floatsOf(b.transform(frames, n, nil, inverse))
}

func (b *Builder) transform(frames View, n int, window []float32, inverse bool) *buffer {
	f := &fourier{fft: kernels.NewFFT(n, window), inverse: inverse, width: n + 2}
	size, name := n, "fft"
	if inverse {
		size, f.width, name = n+2, n, "inverse_fft"
	}
	f.frames = frames.Len() / size
	reads := b.addressing(&f.inputs, b.runsOf(frames, size), size)
	f.out = operand{b.newBuffer(scratch, f.frames*f.width), 0}
	b.model.sizes.temporary = max(b.model.sizes.temporary, f.fft.Scratch())
	b.addStep(fmt.Sprintf("%s_%dx%d", name, f.frames, n), f, reads, f.out.buffer).work = workOf(f.frames*n, bits.Len(uint(n)))
	return f.out.buffer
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
