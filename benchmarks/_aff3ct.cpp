// Times AFF3CT 3.0's layered offset min-sum decoder, on 16-bit integers with a frame per SIMD lane.
//
//   c++ -O3 -march=native _aff3ct.cpp -laff3ct -pthread    (with its include paths)
//   a.out THREADS STEPS < input > output
//
// The input is m, n, the number of edges, the number of frames, the edges as (check, bit) pairs, and the
// quantized LLRs. The output is the best seconds of five runs, and the decided bits.
#include <chrono>
#include <cstdio>
#include <memory>
#include <numeric>
#include <thread>
#include <vector>

#include "Module/Decoder/LDPC/BP/Horizontal_layered/ONMS/Decoder_LDPC_BP_horizontal_layered_ONMS_inter.hpp"

using MinSum = aff3ct::module::Decoder_LDPC_BP_horizontal_layered_ONMS_inter<short, short>;

template <typename T> mipp::vector<T> take(size_t count) {
    mipp::vector<T> values(count);
    if (fread(values.data(), sizeof(T), count, stdin) != count) exit(1);
    return values;
}

int main(int, char **argv) {
    const int threads = atoi(argv[1]), steps = atoi(argv[2]), lanes = mipp::N<short>();
    const auto sizes = take<int>(4);
    const size_t m = sizes[0], n = sizes[1], frames = sizes[3];
    const auto edges = take<int>(2 * sizes[2]);
    const auto llr = take<short>(frames * n);
    aff3ct::tools::Sparse_matrix H(n, m);
    for (size_t i = 0; i < edges.size(); i += 2) H.add_connection(edges[i + 1], edges[i]);
    std::vector<unsigned> information(n - m);
    std::iota(information.begin(), information.end(), 0);
    std::vector<std::unique_ptr<MinSum>> decoders;
    for (int i = 0; i < threads; i++) {
        // An offset of half an LLR, in units of 1/16.
        decoders.emplace_back(new MinSum(n - m, n, steps, H, information, 1.f, 8));
        decoders.back()->set_n_frames(lanes);
        for (auto &task : decoders.back()->tasks) task->set_fast(true);
    }
    mipp::vector<short> bits(frames * n);
    double best = 1e9;
    for (int run = 0; run < 5; run++) {
        const auto begin = std::chrono::steady_clock::now();
        std::vector<std::thread> pool;
        for (int i = 0; i < threads; i++)
            pool.emplace_back([&, i] {
                for (size_t first = i * lanes; first + lanes <= frames; first += threads * lanes)
                    decoders[i]->decode_siho_cw(&llr[first * n], &bits[first * n]);
            });
        for (auto &thread : pool) thread.join();
        best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count());
    }
    fwrite(&best, sizeof best, 1, stdout);
    fwrite(bits.data(), sizeof(short), bits.size(), stdout);
}
