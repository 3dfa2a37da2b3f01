package signal

import (
	"errors"
	"fmt"
	"io"

	"github.com/pulsed/pulsed/internal/fault"
)

func (r *Reader) startRaw(format Format) error {
	if format.Encoding == "" {
		return fault.New(fault.BadFormat, "raw PCM needs a format, such as s16le;rate=16000;channels=1")
	}
	if err := format.validate(); err != nil {
		return err
	}
	r.Rate, r.Channels = RateOf(format).Hertz(), max(format.Channels, 1)
	r.next = r.frameReader(codecs[format.Encoding], -1)
	if r.source.size >= 0 {
		r.Frames = r.source.size / int64(format.Encoding.Size()*r.Channels)
	}
	return nil
}

// frameReader decodes the declared number of frames from r's source or, if that is -1, all that follow.
func (r *Reader) frameReader(c codec, declared int64) func(dst []float32) (int, error) {
	frameSize, done := c.size*r.Channels, int64(0)
	return func(dst []float32) (int, error) {
		if done == declared {
			return 0, io.EOF
		}
		if rest, err := r.source.Peek(frameSize); err != nil {
			// RIFF pads an odd number of bytes with a zero, even on a pipe.
			padding := r.Kind == WAV && string(rest) == "\x00" && done*int64(frameSize)%2 == 1
			switch {
			case declared >= 0:
				return 0, cutShort(err, fmt.Sprintf("after %d of the %d frames that its header declares", done, declared))
			case errors.Is(err, io.EOF) && (len(rest) == 0 || padding):
				return 0, io.EOF
			}
			return 0, cutShort(err, fmt.Sprintf("%d bytes into a frame of %d, after %d whole frames", len(rest), frameSize, done))
		}
		frames := min(r.source.Buffered()/frameSize, len(dst)/r.Channels)
		if declared >= 0 {
			frames = int(min(int64(frames), declared-done))
		} else if r.Kind == WAV {
			frames = r.source.beforeMarker(frameSize, frames*frameSize) / frameSize
		}
		if frames == 0 {
			return 0, io.EOF
		}
		data, _ := r.source.Peek(frames * frameSize)
		c.decode(dst[:frames*r.Channels], data)
		done += int64(frames)
		_, err := r.source.Discard(len(data))
		return frames * r.Channels, err
	}
}

// join checks that a file which follows the first in the same input continues its signal.
func (r *Reader) join(rate float64, channels int, frames int64) error {
	if rate != r.Rate || channels != r.Channels {
		return fault.New(fault.FileMalformed, "it is several files joined, and they change from %g Hz and %d channels to %g Hz and %d; read them one by one",
			r.Rate, r.Channels, rate, channels)
	}
	r.source.padding = 0
	if r.Frames >= 0 && frames >= 0 {
		r.Frames += frames
	} else {
		r.Frames = -1
	}
	return nil
}

// readBlocks makes r hand out the frames of each block that nextBlock returns.
func (r *Reader) readBlocks(nextBlock func() ([]float32, error)) {
	var pending []float32
	r.next = func(dst []float32) (n int, err error) {
		if len(pending) == 0 {
			pending, err = nextBlock()
		}
		n = copy(dst, pending)
		pending = pending[n:]
		return n, err
	}
}
