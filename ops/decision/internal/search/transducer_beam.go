package search

import "slices"

// mergesByBest reports whether, of two alignments of the same tokens, only the likelier counts, and the
// other takes no place in the beam. With several tokens at a frame there are so many alignments that
// their sum would let a weak token beat silence.
func (s Shape) mergesByBest() bool { return s.PerFrame > 1 }

// joinHypotheses adds a row for each decoder output that a hypothesis has which is still at the frame.
func (s *Searcher) joinHypotheses(l *Lane) {
	for output := range int32(s.places()) {
		if l.beam.awaits(output) {
			s.join(l, l.frame, output)
		}
	}
}

func (h *hypothesis) awaits(output int32) bool { return h.output == output && h.emitted != finished }

func (b beam) awaits(output int32) bool {
	for i := range b.hypotheses() {
		if b.room[i].awaits(output) {
			return true
		}
	}
	return false
}

// extendHypotheses lets each hypothesis that is still at the frame take a blank or a token, and keeps the best.
func (s *Searcher) extendHypotheses(l *Lane) {
	s.offerAll(l)
	s.choose(func(c candidate) { s.addOrMerge(l, c) })
	s.giveOutputs(l)
	s.advance(l)
	hypotheses := l.beam.hypotheses()
	for i := range hypotheses {
		if hypotheses[i].emitted != finished {
			return
		}
	}
	for i := range hypotheses {
		hypotheses[i].emitted = 0
	}
	s.endFrame(l)
}

// offerAll takes the blanks first: they are likely, and so set a bar that few tokens pass.
func (s *Searcher) offerAll(l *Lane) {
	var scores [maxPlaces][]float32
	var logSums [maxPlaces]float64
	row := l.firstRow
	for output := range int32(s.places()) {
		if !l.beam.awaits(output) {
			continue
		}
		if top, finite := s.highestJoined(l, s.joiner.Result(row)); finite {
			scores[output] = s.joiner.Result(row)
			logSums[output] = s.logSum(scores[output], top)
		}
		row++
	}
	hypotheses := l.beam.hypotheses()
	for i := range hypotheses {
		h := &hypotheses[i]
		stay, own := candidate{score: h.score, parent: int32(i), token: None, node: h.node}, scores[h.output]
		if h.emitted == finished || own == nil {
			s.offer(l, stay)
			continue
		}
		for _, blank := range [...]int{s.Blank, s.secondBlank()} {
			if blank != None {
				stay.score = h.score + float64(own[blank]) - logSums[h.output]
				s.offer(l, stay)
			}
		}
	}
	for i := range hypotheses {
		if h := &hypotheses[i]; h.emitted != finished && scores[h.output] != nil {
			s.offerTokens(l, extension{int32(i), h.score, logSums[h.output], scores[h.output], []int32{int32(s.secondBlank())}})
		}
	}
}

// addOrMerge makes a successor of a candidate, unless a better one has its tokens. That one's times stand.
func (s *Searcher) addOrMerge(l *Lane, c candidate) {
	h, place := s.successor(l, c), len(s.successors)-1
	s.extended[place] = c.token
	h.emitted++
	if c.token == None || int(h.emitted) == s.PerFrame {
		h.emitted = finished
	}
	for i := range place {
		twin := &s.successors[i]
		if twin.emitted != h.emitted || !sameTokens(twin.own(), h.own()) {
			continue
		}
		if !s.mergesByBest() {
			twin.score = logAdd(twin.score, h.score)
		}
		if c.token == None {
			twin.output, s.extended[i] = h.output, None // The decoder has run on these tokens already.
		}
		s.successors = s.successors[:place]
		return
	}
}

// giveOutputs finds a decoder output for each successor that took a token. Without state, an output
// depends only on its context, so one that is still there from another hypothesis serves.
func (s *Searcher) giveOutputs(l *Lane) {
	var taken [maxPlaces]bool
	contexts, wanted := l.beam.contexts, s.context(s.oldContexts, int32(s.places()))
	copy(s.oldContexts, contexts)
	// The first pass takes what exists, so that the second overwrites nothing of use.
	for _, decodes := range [...]bool{false, true} {
		for i := range s.successors {
			h := &s.successors[i]
			if s.extended[i] != None {
				shift(wanted, s.context(s.oldContexts, h.output), s.extended[i])
				output := s.outputFor(contexts, wanted)
				if output == None && !decodes {
					continue
				}
				if output == None {
					output = int32(slices.Index(taken[:], false))
					copy(s.context(contexts, output), wanted)
					s.decode(l, output, h.output)
				}
				h.output, s.extended[i] = output, None
			}
			taken[h.output] = true
		}
	}
}

func (s *Searcher) outputFor(contexts, wanted []int64) int32 {
	for output := int32(0); int(output) < s.places() && s.Recurrent == 0; output++ {
		if slices.Equal(s.context(contexts, output), wanted) {
			return output
		}
	}
	return None
}
