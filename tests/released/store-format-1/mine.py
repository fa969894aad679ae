class Mine:
    def __init__(self, pool):
        self.pool_size = len(pool)

    def select(self, texts, k):
        return [[(len(text) + offset) % self.pool_size for offset in range(k)] for text in texts]
