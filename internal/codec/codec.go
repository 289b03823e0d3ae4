// Package codec compresses large Temporal payloads. Small ones stay readable in the Web UI.
package codec

import (
	"encoding/json"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
)

const (
	threshold = 32 << 10
	encoding  = "binary/zstd"
	maxSize   = 256 << 20
)

// The constructors fail only on bad options.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(2<<20))
		return encoder
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxSize))
		return decoder
	})
)

// Converter returns the data converter of every Sluice client and worker.
// The extra codecs, such as one that encrypts, get the payload after compression.
func Converter(extra ...converter.PayloadCodec) converter.DataConverter {
	return converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), append(extra[:len(extra):len(extra)], compression{})...)
}

// FailureConverter makes the details of failures, which hold a stage's output or a run's report, go through data too.
func FailureConverter(data converter.DataConverter) converter.FailureConverter {
	return temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{DataConverter: data})
}

// Size is the length of a JSON value once it is compressed.
func Size(value any) (int, error) {
	data, err := json.Marshal(value)
	if err != nil || len(data) < threshold {
		return len(data), err
	}
	return len(encoder().EncodeAll(data, nil)), nil
}

type compression struct{}

func (compression) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	encoded := make([]*commonpb.Payload, len(payloads))
	for i, payload := range payloads {
		encoded[i] = payload
		if len(payload.GetData()) < threshold {
			continue
		}
		plain, err := payload.Marshal()
		if err != nil {
			return nil, fmt.Errorf("compress payload: %w", err)
		}
		encoded[i] = &commonpb.Payload{
			Metadata: map[string][]byte{converter.MetadataEncoding: []byte(encoding)},
			Data:     encoder().EncodeAll(plain, nil),
		}
	}
	return encoded, nil
}

func (compression) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	decoded := make([]*commonpb.Payload, len(payloads))
	for i, payload := range payloads {
		decoded[i] = payload
		if string(payload.GetMetadata()[converter.MetadataEncoding]) != encoding {
			continue
		}
		plain, err := decoder().DecodeAll(payload.GetData(), nil)
		if err == nil {
			decoded[i] = &commonpb.Payload{}
			err = decoded[i].Unmarshal(plain)
		}
		if err != nil {
			return nil, fmt.Errorf("decompress payload: %w", err)
		}
	}
	return decoded, nil
}
