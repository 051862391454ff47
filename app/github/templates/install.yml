      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "%version"
      - name: Install what training needs
        run: |
          %script
