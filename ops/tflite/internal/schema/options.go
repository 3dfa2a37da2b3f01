package schema

import (
	"strings"

	flatbuffers "github.com/google/flatbuffers/go"
)

// OptionTables lists the fields of each table of options, in their order, by the table's code. A
// field is an int32 unless a letter says otherwise: b for a byte or a bool, f for a float, l for a
// list and t for text. Its default is 0 unless "=1" follows. A field "-" is not read.
var OptionTables = map[int]string{
	1:   "padding:b stride_w stride_h fused_activation_function:b dilation_w_factor=1 dilation_h_factor=1",
	2:   "padding:b stride_w stride_h depth_multiplier fused_activation_function:b dilation_w_factor=1 dilation_h_factor=1",
	5:   "padding:b stride_w stride_h filter_width filter_height fused_activation_function:b",
	6:   "rank fused_activation_function:b",
	7:   "fused_activation_function:b",
	8:   "fused_activation_function:b weights_format:b keep_num_dims:b",
	9:   "beta:f",
	10:  "axis fused_activation_function:b",
	11:  "fused_activation_function:b pot_scale_int16:b=1",
	12:  "fused_activation_function:b",
	13:  "radius bias:f alpha:f beta:f",
	14:  "fused_activation_function:b cell_clip:f proj_clip:f kernel_type:b",
	15:  "- - align_corners:b half_pixel_centers:b",
	17:  "new_shape:l",
	19:  "block_size",
	21:  "fused_activation_function:b",
	23:  "axis batch_dims",
	27:  "keep_dims:b",
	28:  "fused_activation_function:b pot_scale_int16:b=1",
	29:  "fused_activation_function:b",
	30:  "squeeze_dims:l",
	31:  "time_major:b fused_activation_function:b",
	32:  "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset:b",
	49:  "padding:b stride_w stride_h fused_activation_function:b",
	58:  "min:f max:f num_bits narrow_range:b",
	59:  "values_count axis",
	61:  "axis",
	64:  "num axis",
	69:  "fused_activation_function:b cell_clip:f proj_clip:f merge_outputs:b time_major:b=1",
	70:  "time_major:b fused_activation_function:b merge_outputs:b",
	71:  "fused_activation_function:b cell_clip:f proj_clip:f time_major:b - diagonal_recurrent_tensors:b",
	74:  "align_corners:b half_pixel_centers:b",
	75:  "alpha:f",
	77:  "mode:b",
	87:  "seq_dim batch_dim",
	92:  "then_subgraph_index else_subgraph_index",
	93:  "cond_subgraph_index body_subgraph_index",
	94:  "block_size",
	101: "adj_x:b adj_y:b",
	102: "exclusive:b reverse:b",
	103: "init_subgraph_index",
	106: "padding:b stride_d stride_w stride_h fused_activation_function:b dilation_d_factor=1 dilation_w_factor=1 dilation_h_factor=1",
	111: "container:t shared_name:t",
	116: "approximate:b",
}

// A second union holds the tables that came after the first was full.
var laterOptionTables = map[int]string{21: "name:t decomposition_subgraph_index"}

func readOptions(operator table) Options {
	fields, t := OptionTables[int(uint8(operator.byte(3)))], operator.table(4)
	if fields == "" {
		fields, t = laterOptionTables[operator.byte(11)], operator.table(12)
	}
	if fields == "" || !t.present {
		return Options{}
	}
	o := Options{map[string]float64{}, map[string][]int{}, map[string]string{}}
	for i, field := range strings.Fields(fields) {
		field, startsAtOne := strings.CutSuffix(field, "=1")
		switch name, kind, _ := strings.Cut(field, ":"); {
		case name == "-":
		case startsAtOne && t.place(i) == 0:
			o.Numbers[name] = 1
		case kind == "b":
			o.Numbers[name] = float64(t.byte(i))
		case kind == "f":
			o.Numbers[name] = float64(scalar(t, i, flatbuffers.GetFloat32, 0))
		case kind == "l":
			o.Lists[name] = t.ints(i)
		case kind == "t":
			o.Texts[name] = t.text(i)
		default:
			o.Numbers[name] = float64(t.int(i))
		}
	}
	return o
}
