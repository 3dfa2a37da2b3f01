package signal

import (
	"errors"
	"math"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
)

const maxGapWarnings = 5

// A csvFrames turns each data row into a frame.
type csvFrames struct {
	reader  *Reader
	rows    *rowReader
	names   []string
	columns []int
	// minCells reaches the last column of numbers: a shorter row may have lost any of its cells.
	minCells int
	style    numberStyle
	time     *timeColumn
	gaps     int
}

func (r *Reader) startCSV(options ReadOptions) error {
	if options.Decimal != 0 && options.Decimal != '.' && options.Decimal != ',' {
		return fault.New(fault.BadOption, "the decimal mark is %q; use '.' or ','", options.Decimal)
	}
	if options.Separator != 0 && !strings.ContainsRune(",;|: \t", options.Separator) {
		return fault.New(fault.BadOption, "the separator is %q; use a comma, semicolon, bar, colon, space or tab", options.Separator)
	}
	sample, scanner, err := readSample(r.source)
	if err != nil {
		return err
	}
	separator, rows := splitSample(sample, options.Separator)
	l, err := findLayout(rows, separator, options.Columns)
	if err != nil {
		return err
	}
	if l.doubt != "" {
		r.warn("%s", l.doubt)
	}
	c := &csvFrames{reader: r, names: l.names, style: numberStyle{mark: options.Decimal, semicolons: separator == ';'}}
	if err := c.chooseColumns(l, options.Columns); err != nil {
		return err
	}
	c.learnFromSample(l)

	// Blanking the lines above the data keeps the line numbers.
	clear(sample[:l.headerEnd(sample)])
	c.rows = newRowReader(sample, scanner, separator)
	c.rows.skipRemarks, c.rows.oneColumn, c.rows.parser.ReuseRecord = true, len(l.names) == 1, true
	c.rows.parser.LazyQuotes = false // A stray quote would silently swallow the rows after it.
	r.next = c.read
	return nil
}

func (c *csvFrames) chooseColumns(l *layout, wanted []string) (err error) {
	if err := c.checkWidth(l.data[0]); err != nil {
		return err
	}
	if len(wanted) > 0 {
		c.columns, err = l.namedColumns(wanted)
		if err != nil {
			return err
		}
	} else {
		var leftOut []string
		c.columns, leftOut = l.valueColumns()
		if len(c.columns) == 0 {
			return fault.New(fault.FileMalformed, "none of its columns %.40q holds numbers other than times; name the ones to read", l.names)
		}
		if len(leftOut) > 0 {
			c.reader.warn("columns %.40q are left out, since they hold no numbers", leftOut)
		}
	}
	for _, column := range c.columns {
		c.reader.Names = append(c.reader.Names, l.names[column])
	}
	return c.reader.setChannels(int64(len(c.columns)))
}

func (c *csvFrames) learnFromSample(l *layout) {
	for _, r := range l.data {
		for column, usual := range l.contents {
			if usual == numbers {
				c.style.learn(r.cell(column))
				c.minCells = max(c.minCells, column+1)
			}
		}
	}
	c.time, c.reader.Rate = l.findTimeColumn(&c.style, c.columns)
	switch {
	case c.time == nil || c.reader.Rate > 0 || len(l.data) < 2:
	case c.time.step == 0:
		c.reader.warn("column %q is taken as time, but gives no rate since it does not advance evenly; if it is a channel, choose it by name", l.names[c.time.column])
	default:
		c.reader.warn("column %q gives no rate, since its unit is unknown; name it time_s or time_ms", l.names[c.time.column])
	}
}

func (c *csvFrames) read(dst []float32) (n int, err error) {
	// A pipe may be live, so each of its rows is handed over at once.
	for n < len(dst) && (n == 0 || c.reader.source.size >= 0) {
		r, err := c.rows.next()
		if err != nil {
			return n, err
		}
		if err := c.parse(dst[n:], r); err != nil {
			return n, err
		}
		n += len(c.columns)
	}
	return n, nil
}

func (c *csvFrames) checkWidth(r row) error {
	if len(r.cells) <= len(c.names) {
		return nil
	}
	return fault.New(fault.FileAmbiguous, "line %d has %d cells, %.40q, but the table has %d columns, %.40q; name every column or, "+
		"if the commas are decimal, separate the cells with semicolons and give --separator ';'",
		r.line, len(r.cells), r.cells[:min(len(r.cells), 8)], len(c.names), c.names[:min(len(c.names), 8)])
}

func (c *csvFrames) parse(frame []float32, r row) error {
	if err := c.checkWidth(r); err != nil {
		return err
	}
	if r.cells[0] >= "A" && totalLabel.MatchString(r.cells[0]) {
		return fault.New(fault.FileAmbiguous, "line %d starts with %q, so it seems to be a summary and not a time step; delete it", r.line, r.cells[0])
	}
	if r.width < c.minCells {
		return fault.New(fault.FileMalformed, "line %d has %d cells, %.40q, but the table has %d columns; complete or delete it", r.line, r.width, r.cells[:min(len(r.cells), 8)], len(c.names))
	}
	for channel, column := range c.columns {
		value, err := c.style.parse(r.cell(column))
		if err != nil {
			return c.cellError(r, column, err)
		}
		frame[channel] = float32(value)
		if math.IsInf(float64(frame[channel]), 0) && !math.IsInf(value, 0) {
			return c.cellError(r, column, errors.New("is too large for float32; scale the column down"))
		}
	}
	return c.checkTime(r)
}

func (c *csvFrames) checkTime(r row) error {
	if c.time == nil {
		return nil
	}
	cell := r.cell(c.time.column)
	value, ok := c.time.parse(cell, &c.style)
	if !ok {
		return c.cellError(r, c.time.column, errors.New("is not a time like the others; correct it, or delete the row"))
	}
	if !c.time.advance(value) {
		c.gaps++
		if c.gaps <= maxGapWarnings {
			c.reader.warn("line %d: time jumps to %s, but rows are read as evenly spaced", r.line, cell)
		} else if c.gaps == maxGapWarnings+1 {
			c.reader.warn("line %d: time jumps again; later jumps are not listed", r.line)
		}
	}
	return nil
}

func (c *csvFrames) cellError(r row, column int, cause error) error {
	code := fault.FileMalformed
	if errors.Is(cause, errAmbiguous) || errors.Is(cause, errOtherMark) {
		code = fault.FileAmbiguous
	}
	return fault.New(code, "line %d, column %q: %.40q %v", r.line, c.names[column], r.cell(column), cause)
}
