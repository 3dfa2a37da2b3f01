package tflite

// fixedPoint holds the operators whose first input is quantised. One that returns nil leaves the node to anyType.
var fixedPoint = map[string]operator{}
