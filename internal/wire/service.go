package wire

import "github.com/kringle/kringle/internal/codec"

func init() {
	register[Letter](96)
	register[Question](97)
}

// Letter is a message between two processes of one name.
type Letter struct {
	Process string
	Data    []byte
}

// Code implements codec.Coder.
func (m *Letter) Code(c *codec.Codec) {
	c.String(&m.Process)
	c.Bytes(&m.Data)
}

// Question is a request to the handlers of a topic, by broadcast or on a stream.
type Question struct {
	Topic   string
	Request []byte
}

// Code implements codec.Coder.
func (m *Question) Code(c *codec.Codec) {
	c.String(&m.Topic)
	c.Bytes(&m.Request)
}
